import re
from collections import Counter
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from support.harness import ROOT


def test_every_test_that_the_security_page_names_exists():
    named = re.findall(
        r"`((?:unit|process)/\w+\.py)(?:::(\w+))?`", (ROOT / "docs" / "security.md").read_text()
    )
    assert len(named) > 10
    for file, test in named:
        assert f"def {test or 'test_'}" in (ROOT / "tests" / file).read_text(), test


def parsed(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub makes them."""
    tokens = parsed(page)
    headings = (tokens[index + 1] for index, token in enumerate(tokens) if token.type == "heading_open")
    titles = ("".join(part.content for part in heading.children) for heading in headings)
    counts = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{name}-{number}" if number else name for name in counts for number in range(counts[name])}


def test_every_relative_link_and_anchor_resolves():
    links = [
        (page, urlsplit(unquote(address)))
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
        for token in parsed(page)
        for part in token.children or ()
        if (address := part.attrs.get("href") or part.attrs.get("src"))
    ]
    assert len(links) > 20
    broken = []
    for page, link in links:
        target = page.parent / link.path if link.path else page
        has_anchor = link.fragment and target.suffix == ".md"
        if not link.scheme and (not target.exists() or (has_anchor and link.fragment not in anchors(target))):
            broken.append(f"{page.name}: {link.geturl()}")
    assert broken == []
