"""The stand-in refuses what GitHub refuses; otherwise the tests that rely on it would show little."""

import time
from collections import Counter

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from nexus.github.glance import GLANCE
from nexus.sim.limits import Conditions
from nexus.sim.rig import app_key


@pytest.fixture
def http(nexus):
    with httpx.Client(base_url=nexus.github.api_url, trust_env=False) as client:
        yield client


def as_app(nexus, key=None, iat=-60, exp=540):
    claims = {"iss": str(nexus.world.app_id), "iat": int(time.time()) + iat, "exp": int(time.time()) + exp}
    return {"authorization": f"Bearer {jwt.encode(claims, key or app_key(), 'RS256')}"}


def mint(nexus, http):
    minted = http.post(f"/app/installations/{nexus.app.installation.id}/access_tokens", headers=as_app(nexus))
    return {"authorization": f"Bearer {minted.json()['token']}"}


def test_it_verifies_jwts(nexus, http):
    wrong = [{"key": rsa.generate_private_key(65537, 2048)}, {"iat": 45}, {"exp": 3600}, {"exp": -1}]
    statuses = [http.get("/app", headers=as_app(nexus, **claims)).status_code for claims in [{}, *wrong]]
    assert statuses == [200, 401, 401, 401, 401]


def test_tokens_are_scoped_and_expire_for_rest_and_git(nexus, http):
    nexus.world.create_repo("other/app")
    token = mint(nexus, http)
    git = ("x-access-token", token["authorization"][7:])
    refs = "/Operator/app.git/info/refs?service=git-upload-pack"
    assert http.get("/repos/other/app", headers=token).status_code == 404
    assert http.get(refs).status_code == 401
    for expected in (200, 401):
        assert http.get("/repos/operator/app", headers=token).status_code == expected
        assert http.get(refs, auth=git).status_code == expected
        nexus.world.clock_offset = 3600


def test_an_etag_is_free_of_quota_and_dies_with_its_token(nexus, http):
    nexus.github.hourly_quota = 2
    nexus.world.clock_offset = 30 if time.time() % 3600 > 3570 else 0  # clear of the quota's reset
    token, path = mint(nexus, http), "/repos/operator/app/issues"
    condition = {"if-none-match": http.get(path, headers=token).headers["etag"]}
    again = http.get(path, headers=token | condition)
    assert (again.status_code, again.headers["x-ratelimit-remaining"]) == (304, "1")
    assert http.get(path, headers=mint(nexus, http) | condition).status_code == 200
    assert http.get(path, headers=token).status_code == 403


def test_lists_page_by_repository_id_and_default_to_open_issues(nexus, http):
    issues = [nexus.thread() for _ in range(32)]
    issues[0].state = "closed"
    token = mint(nexus, http)
    first = http.get("/repos/operator/app/issues", headers=token)
    assert len(first.json()) == 30
    assert f"/repositories/{nexus.app.id}/issues" in first.links["next"]["url"]
    assert [issue["number"] for issue in http.get(first.links["next"]["url"], headers=token).json()] == [2]


def test_a_reaction_is_idempotent_and_graphql_is_validated(nexus, http):
    nexus.thread()
    token, path = mint(nexus, http), "/repos/operator/app/issues/1/reactions"
    assert [http.post(path, json={"content": "eyes"}, headers=token).status_code for _ in range(2)] == [
        201,
        200,
    ]
    wrong, gone = (
        http.post("/graphql", json={"query": f'{{ nodes(ids: ["x"]) {{ {field} }} }}'}, headers=token).json()
        for field in ("body", "id")
    )
    assert "data" not in wrong
    assert (gone["data"], gone["errors"][0]["type"]) == ({"nodes": [None]}, "NOT_FOUND")


def test_under_githubs_conditions_the_secondary_limits_bind(nexus, http):
    nexus.thread()
    token = mint(nexus, http)
    nexus.github.faults.append(conditions := Conditions(round_trip=0, fetch_seconds=0))
    path, body = "/repos/operator/app/issues/1/reactions", {"content": "eyes"}
    assert Counter(http.post(path, json=body, headers=token).status_code for _ in range(81))[403] == 1
    assert Counter(http.get("/users/operator", headers=token).status_code for _ in range(501))[403] == 1
    assert (conditions.refusals, conditions.peaks["REST points a minute"]) == (2, 900)


def test_a_large_query_costs_more_points(nexus, http):
    token, query = mint(nexus, http), {"query": GLANCE, "variables": {"ids": [nexus.app.node_id] * 100}}
    assert http.post("/graphql", json=query, headers=token).headers["x-ratelimit-used"] == "2"
