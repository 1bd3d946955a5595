"""Our requests and the stand-in's answers, held to the schemas that GitHub publishes."""

import json
import re
from pathlib import Path

import graphql
import pytest
from openapi_schema_validator import OAS30Validator

from nexus.github.evidence import VET
from nexus.github.glance import GLANCE, PEEK
from nexus.github.writes import REACT
from nexus.sim.graph import SCHEMA
from support.harness import BOT, COMMIT, PUBLISH, Failing, installed, tool


def test_our_graphql_documents_and_the_stand_ins_schema_agree_with_githubs():
    # GitHub's schema has flaws of its own; documents are checked all the same.
    published = graphql.build_schema(Path(installed("NEXUS_TEST_GRAPHQL")).read_text(), assume_valid=True)
    for document in (VET, GLANCE, PEEK, REACT):
        assert graphql.validate(published, graphql.parse(document)) == []
    assert graphql.validate(published, graphql.parse(VET.replace("lastEditedAt", "editedLast"))) != []

    def facts(kind):
        for name, field in getattr(kind, "fields", {}).items():
            yield f"{name}: {field.type}"
            yield from (f"{name}({key}: {given.type})" for key, given in getattr(field, "args", {}).items())
        yield from getattr(kind, "values", ())
        yield from map(str, [*getattr(kind, "interfaces", ()), *getattr(kind, "types", ())])

    for name, kind in SCHEMA.type_map.items():
        assert set(facts(kind)) <= set(facts(published.type_map[name])), name


class OpenApi:
    def __init__(self):
        self.description = json.loads(Path(installed("NEXUS_TEST_OPENAPI")).read_text())

    def operation(self, request):
        def fits(template):
            return re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template.replace("{path}", ".+")), request.path)

        template = min(filter(fits, self.description["paths"]), key=lambda path: path.count("{"))
        return template, self.description["paths"][template][request.method.lower()]

    def resolve(self, part):
        for key in part.get("$ref", "").split("/")[1:]:
            part = self.description[key] if key == "components" else part[key]
        return part

    def errors(self, holder, value):
        schema = self.resolve(holder)["content"]["application/json"]["schema"]
        validator = OAS30Validator({**schema, "components": self.description["components"]})
        return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(value)]


@pytest.mark.timeout(240)
def test_every_rest_exchange_of_a_full_story_fits_githubs_description(nexus):
    nexus.config["github"]["repos"] = ["operator/*"]
    nexus.app.parent = nexus.world.create_repo("upstream/app", installed=False)
    nexus.github.faults.append(Failing("POST", "/nexus-home/issues$", 502, after=True))
    nexus.start()
    issue = nexus.world.open_issue(nexus.app, nexus.operator, f"{BOT} begin", f"{COMMIT}\n{PUBLISH}")
    nexus.answered(issue)
    nexus.world.comment(issue, nexus.operator, "for people", via_app="helper")
    nexus.world.comment(issue, nexus.colleague, "from a deleted account").author = None
    nexus.ask(issue, COMMIT, PUBLISH)
    review = nexus.world.review(nexus.pull(), nexus.operator, f"{BOT} look", [("feature.txt", 1, "here")])
    nexus.answered(review.children[0])
    nexus.ask(
        issue, tool("upload", path="work.txt"), "sh: echo more >> work.txt", tool("upload", path="work.txt")
    )
    nexus.ask(issue, tool("upload", path="work.txt"), tool("create_issue", title="A", body="B"))
    issue.locked = True
    nexus.say(issue, "this answer becomes a notice")
    nexus.noticed("becomes a notice")
    assert nexus.cli("revoke").returncode == 0
    nexus.stop()

    api, checked = OpenApi(), set()
    for request, reply in nexus.github.log:
        if request.path == "/graphql" or ".git/" in request.path:
            continue
        template, operation = api.operation(request)
        declared = {api.resolve(parameter)["name"] for parameter in operation.get("parameters", ())}
        assert request.query.keys() <= declared, template
        if request.body:
            assert api.errors(operation["requestBody"], request.json()) == [], template
        if reply.status == 204:
            checked.add((request.method, template))
        elif reply.status < 300:
            assert api.errors(operation["responses"][str(reply.status)], json.loads(reply.body)) == [], (
                template
            )
            checked.add((request.method, template))
    checked.discard(("GET", "/repos/{owner}/{repo}/issues/{issue_number}"))  # only if a poll races a comment
    assert len(checked) == 25, sorted(checked)
    assert api.errors(api.description["paths"]["/app"]["get"]["responses"]["200"], {"id": "text"}) != []
