"""Routing, options, reports, review threads and the dashboard's place, as pure functions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nexus.model import Kind, Request, Subject
from nexus.policy import answers, commands, dashboard, reports
from support.harness import REPORT

MAIL = "\n\nSent from my iPhone\n\nOn 2 Jan 2027 at 9:41, bot <bot@example.org>\nwrote:\n\n> Which?"
GOOD = REPORT.format(title="It", summary="All is well.")


@pytest.mark.parametrize(
    ("body", "addressee", "asked", "text"),
    [
        ("@Plots: log scale\nplease", "plots", (), "log scale\nplease"),
        ("@bot @plots:\n/budget 5\ngo on", "plots", ("budget 5",), "go on"),
        ("@plots : /stop", "plots", ("stop",), ""),
        ("> earlier\n\n@plots: this", "plots", (), "[quote 1]\nthis"),
        ("@Fix_Login\uff1ahi", "fix-login", (), "hi"),
        ("@plots /stop", "plots", ("stop",), ""),
        ("/stop `Plots` please", "plots", ("stop",), ""),
        ("/stop that", None, ("stop",), ""),
        *((f"@plots{gap}hi", "plots", (), "hi") for gap in (" ", ", ", "\n", " - ")),
        ("/stop\nOn PR 12, do what Bo wrote:", None, ("stop",), "On PR 12, do what Bo wrote:"),
        ("@colleague hi", None, (), "@colleague hi"),
        ("@plots's plot is wrong", None, (), "@plots's plot is wrong"),
        (f"/stop{MAIL}", None, ("stop",), ""),
        (
            "/stop\nSent from my desk, as I said: do the other",
            None,
            ("stop",),
            "Sent from my desk, as I said: do the other",
        ),
        ("@bot: hello", None, (), "@bot: hello"),
        ("@plots:", None, (), "@plots:"),
        ("ask @plots: this", None, (), "ask @plots: this"),
        ("`@plots: this`", None, (), "`@plots: this`"),
        ("    @plots: this", None, (), "    @plots: this"),
        ("> @plots: this\n\nno", None, (), "[quote 1]\n\nno"),
        (
            "/project https://github.com/o/app.git\n/Model `Big-1.5`.\ngo",
            None,
            ("project o/app", "model Big-1.5"),
            "go",
        ),
        ("/agent two words", None, ("agent",), ""),
    ],
)
def test_addressees_and_choices(body, addressee, asked, text):
    parsed = commands.parse(body, "bot", workers=commands.names_in(body) & {"plots", "fix-login"})
    assert (parsed.addressee, parsed.commands, parsed.text) == (addressee, asked, text)


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("2", 2),
        ("2.", 2),
        (f"2{MAIL}", 2),
        ("`1`", 1),
        ("Option 2 please", 2),
        ("[quote 1]\n\n#2", 2),
        ("3", None),
        ("not 2", None),
        ("1, 2", None),
    ],
)
def test_a_reply_picks_an_option_by_its_number_alone(reply, number):
    assert commands.picked(commands.parse(reply, "bot").text, options=2) == number


@pytest.mark.parametrize(
    "text",
    [
        GOOD,
        "\ufeff" + GOOD.replace("\n", "\r\n"),
        GOOD.replace(
            "Nothing.", "TODO comments are gone, like the TBD markers (your token is in the vault)."
        ),
        GOOD.replace("## What Was Done", "# 2. **What was done:**"),
        GOOD.replace(
            "The tests pass.", "### Tests\nRemoved the TODO comments; `{{ name }}` is kept.\n```\nTBD\n```"
        ),
        GOOD.replace(
            "Nothing.",
            "- [ ] Review [the plot](http://example.org)\n\n<details>\n<summary>More</summary>\n</details>",
        ),
    ],
)
def test_a_whole_report_passes_however_it_is_written(text):
    report = reports.as_text(text.encode())
    assert reports.faults(report) == []
    assert reports.sections(report)["Summary"] == "All is well."


@pytest.mark.parametrize(
    "text",
    [
        "",
        "TODO",
        "- todo",
        "TODO: write this",
        "It is TBD.",
        "...",
        "<what remains>",
        "[fill in]",
        "{{rest}}",
        "Lorem ipsum",
        "<!-- later -->",
    ],
)
def test_an_empty_section_or_a_placeholder_is_named(text):
    (fault,) = reports.faults(GOOD.replace("Nothing.", text))
    assert fault.startswith("What Remains")


@pytest.mark.parametrize("heading", ["How to Resume", "```\n## How to Resume\n```", "> ## How to Resume"])
def test_only_a_real_heading_counts(heading):
    assert reports.faults(GOOD.replace("## How to Resume", heading)) == ["it has no heading How to Resume"]


def test_an_answer_is_dealt_out_to_the_review_threads_and_loses_nothing():
    notes = Subject(Kind.NOTE, 1, "a"), Subject(Kind.NOTE, 2, "b"), Subject(Kind.NOTE, 3, "c", replies_to=1)
    text = "All done.\n**[inline comment 1]** one\n[inline comment 2]\ntwo\n"
    text += "[inline comment 9] nine\n[inline comment 3]: three"

    def dealt(text):
        return [
            (c.replies_to, c.body) for c in answers.comments("w", Request("", subjects=notes), [text], [])
        ]

    assert dealt(text) == [(1, "one\n\nthree"), (2, "two\n[inline comment 9] nine"), (None, "All done.")]
    assert dealt("No parts.") == [(None, "No parts.")]


@given(
    st.lists(
        st.sampled_from(["mine", "\r\n", "<!-- nexus:dashboard -->", "```", "<!-- /nexus:dashboard -->", " "])
    )
)
def test_placing_the_dashboard_is_stable_and_keeps_what_is_around_it(pieces):
    body = "".join(pieces)
    once = dashboard.placed("FIRST", body)
    twice = dashboard.placed("SECOND", once)
    assert dashboard.placed("FIRST", once) == once
    assert twice == once.replace("FIRST", "SECOND")
    assert once.count("mine") == dashboard.around(body).count("mine")
