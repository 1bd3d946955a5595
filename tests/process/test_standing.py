"""The operator's instructions and skills, inside a real sandbox."""

import shutil

from support.harness import instructions


def test_instructions_and_skills_reach_each_turn_as_they_are_then(nexus):
    def save(name, text):
        (path := nexus.config_file.parent / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    for_all = save("instructions.md", "FOR ALL")
    save("instructions/operator/APP.md", "FOR THE APP")
    skill = save("skills/greet/SKILL.md", "---\ndescription: Says hello\n---\n").parent
    save("skills/greet/run", "#!/bin/sh\necho HELLO").chmod(0o755)
    (skill / "key").symlink_to(nexus.key_file)
    issue = nexus.start().thread()
    answer = nexus.ask(issue, "sh: cd /nexus/skills/greet; ./run; echo *; touch new")
    assert "HELLO\nSKILL.md run\n" in answer
    assert "Read-only" in answer
    assert "not given ` skills/greet/key `" in answer
    told = instructions(nexus.prompts()[0])
    assert told.index("FOR ALL") < told.index("FOR THE APP")
    assert "- greet (/nexus/skills/greet/SKILL.md): Says hello" in told

    nexus.ask(nexus.thread(nexus.control), "in a scratch folder")
    (scratch,) = (prompt for prompt in nexus.prompts() if prompt.endswith("in a scratch folder"))
    assert ("FOR ALL" in scratch, "FOR THE APP" in scratch) == (True, False)

    for_all.write_text("FOR ALL", "utf-16")
    shutil.rmtree(skill.parent)
    nexus.world.rename_repo(nexus.app, "renamed")
    answer = nexus.ask(issue, "sh: echo skills: $(ls /nexus/skills).")
    assert "skills: ." in answer
    assert "it is saved as UTF-16; save it as UTF-8" in answer
    assert "FOR THE APP" in nexus.prompts("app-1")[-1]
