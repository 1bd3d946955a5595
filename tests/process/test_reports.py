"""`wrap_up`."""

import re
import shutil

from nexus.sim.model import Use
from support.harness import COMMIT, PUBLISH, REPORT, bash, instructions, results, tool, write

WRAP_UP = tool("wrap_up", path="notes/my report.md")


def report(summary):
    return "sh: mkdir -p notes; " + write("notes/my report.md", REPORT.format(title="It", summary=summary))


def test_a_report_is_checked_kept_linked_and_left_out_of_the_pull_request(nexus):
    issue = nexus.start().thread()
    answer = nexus.ask(
        issue, report("TBD"), WRAP_UP, tool("wrap_up", path="README.md"), tool("wrap_up", path="/etc/passwd")
    )
    assert results(answer) == ["refused"] * 3
    assert "Summary holds a placeholder" in answer
    assert not nexus.state.reports.exists()

    add_all = "sh: echo x > x.txt; git add -A; git commit -qm All"
    answer = nexus.ask(issue, report("It works **now**."), WRAP_UP, WRAP_UP, add_all, PUBLISH)
    assert answer.startswith("It works **now**.")
    commit, path = re.search(r"Report: \S+/nexus-home/blob/([0-9a-f]{40})/(assets/\S+)", answer).groups()
    (first,) = nexus.state.reports.iterdir()
    assert nexus.control.git.git("show", f"{commit}:{path}") == first.read_text().strip()
    assert nexus.app.git.git("ls-tree", "-r", "--name-only", "nexus/app-1").split() == ["README.md", "x.txt"]

    copy = "sh: cp notes/*.md REPORT.md; git add REPORT.md; git commit -qm Report"
    answer = nexus.ask(
        issue, report("A second."), WRAP_UP, copy, COMMIT, PUBLISH, tool("wrap_up", path="REPORT.md")
    )
    assert results(answer) == ["done", "refused", "refused"]
    assert "it holds the report REPORT.md" in answer
    assert len(list(nexus.state.reports.iterdir())) == 2
    assert "It works" in first.read_text()


def test_a_public_thread_is_told_no_private_address_or_file_name(nexus):
    site = nexus.watch("Operator/site", private=False)
    (skill := nexus.config_file.parent / "skills" / "takeover").mkdir(parents=True)
    (skill / "SKILL.md").symlink_to("nowhere")
    many = [tool("edit_thread", labels=[str(number)]) for number in range(31)]
    answer = nexus.ask(nexus.start().thread(site), *many, report("Done."), WRAP_UP)
    assert results(answer)[-3:] == ["done", "refused", "done"]
    assert "the overview issue links to it" in answer
    assert "`/status` says why" in answer
    assert "takeover" not in answer
    assert "takeover" in "".join(nexus.status()["problems"])


def test_a_worker_whose_conversation_is_gone_resumes_from_its_last_report(nexus, model):
    text = REPORT.format(title="It", summary="Half is done.")
    model.scripts = {
        "begin": [bash(write("r.md", text)), Use("mcp__nexus__wrap_up", {"path": "r.md"}), "Half is done."],
        "go on": ["Going on."],
    }
    issue = nexus.start().thread()
    assert nexus.ask(issue, "begin").count("Half is done.") == 1
    nexus.stop()
    shutil.rmtree(nexus.worker_home("app-1"))
    assert "conversation was gone" in nexus.start().ask(issue, "go on")
    blocks = model.calls[-1].json()["messages"][0]["content"]
    prompt = blocks if isinstance(blocks, str) else "".join(block["text"] for block in blocks)
    assert "source: your last report: How to Resume\nStart from the branch" in prompt
    assert "lighthouse" not in instructions(prompt)
