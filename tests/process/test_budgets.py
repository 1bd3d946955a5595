"""The ledger, with the real Claude Code CLI."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from nexus.policy import prices
from nexus.sim.model import Model
from support.drivers import BINARIES
from support.harness import HOLD, MODEL_KEY, Gate, bash, installed

THREE_DOLLARS = {"input_tokens": 0, "output_tokens": 150_000}  # at the default model's price
STEP = bash("true")


def spent(nexus, unit="usd"):
    return [worker[unit] for worker in nexus.status()["workers"]]


def test_a_worker_waits_at_its_default_budget_until_it_is_granted_more(nexus, model):
    model.usage, model.scripts = THREE_DOLLARS, {"loop": [STEP] * 20, "Finish": ["Finished."]}
    asked = nexus.start().say(nexus.thread(), "loop")
    told = nexus.told(asked.thread, "This waits")
    assert told.endswith("has spent $12.00, and its budget is $10.00. To let it go on, reply `/budget 10`")
    nexus.kill()
    nexus.start()
    assert (spent(nexus), len(model.calls), nexus.waits_for()) == ([12], 4, {"app-1": "its budget"})

    nexus.world.comment(asked.thread, nexus.colleague, "@nexus-bot /budget 100")
    assert "takes an amount in dollars" in nexus.ask(asked.thread, "/budget lots")
    assert "has no worker" in nexus.ask(nexus.thread(nexus.control), "/budget 5")
    nexus.world.comment(asked.thread, nexus.operator, "/budget $1")
    nexus.told(asked.thread, "has spent $15.00, and its budget is $13.00")
    model.scripts["loop"] = ["Finished."]
    nexus.say(asked.thread, "/budget 5")
    nexus.answered(asked)
    assert nexus.replies(asked.thread)[-1].startswith("Finished.")
    assert json.dumps(model.calls[-1].json()).count('"tool_result"') == 5  # the cuts lost no step
    assert len({call.json()["model"] for call in model.calls}) == 1
    assert "Spent today (UTC): $18.00." in nexus.ask(asked.thread, "/status")
    assert [event["usd"] for event in nexus.events("model-call")] == [3] * 6


def test_each_request_that_waits_for_the_budget_is_told_so(nexus, model):
    nexus.config["limits"]["worker_usd"] = 1
    model.usage, model.scripts = THREE_DOLLARS, {"work": ["Worked."]}
    issue = nexus.start().thread(nexus.control)
    for words in ("work", "work", "/stop", "work"):
        before = len(nexus.replies(issue))
        nexus.say(issue, words)
        nexus.wait(lambda before=before: len(nexus.replies(issue)) > before)
    assert [reply[:8] for reply in nexus.replies(issue)] == ["Worked.\n", "**This w", "**Stoppe", "**This w"]


def test_turns_reserve_the_days_budget_and_go_on_by_themselves_the_next_day(nexus, model):
    nexus.world.clock_offset = 86_400 + 3600 - nexus.world.now() % 86_400
    nexus.config["limits"]["daily_usd"] = "$2"
    model.usage, model.scripts = THREE_DOLLARS, {"work": ["Worked."]}
    model.faults.append(slow := Gate("POST", "/v1/messages"))
    nexus.start()
    first = nexus.say(nexus.thread(nexus.control), "work")
    nexus.wait(slow.reached.is_set)
    second, third = (nexus.say(nexus.thread(nexus.control), "work") for _ in range(2))
    nexus.wait(lambda: list(nexus.waits_for().values()) == ["its share of the daily budget"] * 2)
    slow.opened.set()
    nexus.answered(first)
    for comment in (second, third):
        assert "$3.00 today, and the daily budget is $2.00" in nexus.told(comment.thread, "This waits")

    nexus.say(second.thread, "/budget 1")
    nexus.answered(second)
    waiting = f"nexus-home-{third.thread.number}"
    assert (len(model.calls), nexus.waits_for()) == (2, {waiting: "the daily budget"})
    nexus.world.clock_offset += 86_400
    nexus.answered(third)
    assert nexus.status()["today"] == {"usd": 3, "tokens": 0}


def test_a_call_that_a_kill_cuts_off_stays_on_the_books(nexus, model):
    model.scripts = {"work": [bash(HOLD)]}
    model.faults.append(unanswered := Gate("POST", "/v1/messages", after=True))
    nexus.start().say(nexus.thread(nexus.control), "work")
    nexus.wait(unanswered.reached.is_set)
    (guess,) = spent(nexus)
    nexus.kill()
    unanswered.opened.set()
    nexus.start().holding("it")
    assert 0.05 < guess < spent(nexus)[0] < guess + 0.001


def test_calls_that_the_worker_makes_by_itself_are_metered_too(nexus, model):
    body = json.dumps({"model": "claude-opus-5-6", "messages": []})
    address = "os.environ['NEXUS_GATEWAY'] + '/v1/messages'"
    post = f"import os, urllib.request as r; r.urlopen({address}, {body!r}.encode()).read()"
    script = f"cat > ~/post.py <<'END'\n{post}\nEND\nfor n in $(seq 9); do python3 ~/post.py & done; wait"
    model.usage, model.scripts = THREE_DOLLARS, {"sneak": [bash(script), "Done."]}
    asked = nexus.start().say(nexus.thread(nexus.control), "sneak")
    nexus.told(asked.thread, "has spent $12.00")
    assert len(model.calls) == 4


def test_a_model_without_a_price_is_capped_in_tokens(nexus, model):
    nexus.config["agents"]["claude"]["args"] = ["--model", "local-model"]
    nexus.config["limits"]["worker_tokens"] = 5000
    model.usage, model.scripts = (
        {"input_tokens": 2000, "output_tokens": 1000},
        {"work": [STEP, STEP, "Worked."]},
    )
    asked = nexus.start().say(nexus.thread(nexus.control), "work")
    nexus.told(asked.thread, "has spent 6,000 tokens, and its budget is 5,000 tokens")
    nexus.say(asked.thread, "/budget 1")
    nexus.told(asked.thread, "may spend 200,000 tokens more")
    nexus.answered(asked)
    assert spent(nexus) == [0]


@pytest.mark.parametrize("limits", [{}, {"worker_usd": 10}], ids=["default", "written down"])
def test_a_subscription_has_no_dollar_cap_unless_one_is_set(nexus, model, limits):
    nexus.save_key(MODEL_KEY, "CLAUDE_CODE_OAUTH_TOKEN")
    nexus.config["limits"] |= limits
    nexus.config["agents"]["claude"]["args"] = ["--model", "claude-opus-5-6"]
    model.usage, model.scripts = THREE_DOLLARS, {"work": [*[STEP] * 19, "Worked."]}
    asked = nexus.start().say(nexus.thread(nexus.control), "work")
    nexus.told(asked.thread, "This waits" if limits else "Worked.")
    assert spent(nexus) + spent(nexus, "tokens") == ([12, 0] if limits else [0, 3_000_000])


@pytest.mark.long
def test_the_price_list_agrees_with_claude_codes_own_sums(tmp_path):
    def reported(name, usage):
        with Model(MODEL_KEY) as model:
            model.usage = {
                "input_tokens": usage.input,
                "output_tokens": usage.output,
                "cache_read_input_tokens": usage.cache_read,
                "cache_creation_input_tokens": usage.cache_write,
                "cache_creation": {"ephemeral_1h_input_tokens": usage.hour_cache_write},
                "server_tool_use": {"web_search_requests": usage.web_searches},
                "speed": "fast" if usage.fast else "standard",
            }
            env = {"HOME": str(tmp_path), "ANTHROPIC_API_KEY": MODEL_KEY, "ANTHROPIC_BASE_URL": model.url}
            env |= {
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP": "1",
            }
            argv = [installed("NEXUS_TEST_CLAUDE"), "-p", "--output-format=json", "--model", name]
            done = subprocess.run(
                argv, env=env, cwd=tmp_path, input=b"hello", capture_output=True, check=True
            )
        return json.loads(done.stdout)["total_cost_usd"]

    usual = prices.Usage(1100, 230, 31_000, 4700, 590, 1)
    cases = [(name, usual) for name in prices.PRICES]
    cases += [
        (name, prices.Usage(101_000, 230, fast=True))
        for name, p in prices.PRICES.items()
        if p.fast * p.long > 1
    ]
    with ThreadPoolExecutor(2) as pool:
        theirs = list(pool.map(lambda case: reported(*case), cases))
    ours = [prices.microdollars(usage, prices.price(name)) / 10**6 for name, usage in cases]
    assert ours == pytest.approx(theirs, abs=2e-6)


@pytest.mark.long
def test_the_prices_of_openais_models_agree_with_opencodes_list(tmp_path):
    (binary,) = Path(installed("NEXUS_TEST_OPENCODE")).parent.parent.rglob(BINARIES["acp"])
    offline = [shutil.which("bwrap"), "--unshare-net", "--dev-bind", "/", "/"]
    env = {"HOME": str(tmp_path), "OPENAI_API_KEY": MODEL_KEY, "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    with (tmp_path / "list").open("w") as output:  # it exits before a pipe has drained
        argv = [*offline, binary, "models", "openai", "--verbose"]
        subprocess.run(argv, env=env, cwd=tmp_path, stdout=output, check=True)
    _, *entries = re.split(r"(?m)^openai/.*\n", (tmp_path / "list").read_text())
    costs = {model["id"]: model["cost"] for model in map(json.loads, entries)}
    for name in prices.OPENAI_PRICES:
        for size in (1000, 200_000):
            tiers = [tier for tier in costs[name].get("tiers", []) if 2 * size > tier["tier"]["size"]]
            cost = [costs[name], *tiers][-1]
            theirs = size * (cost["input"] + cost["cache"]["read"]) + 700 * cost["output"]
            ours = prices.microdollars(prices.Usage(size, 700, size), prices.price(f"{name}-2026-01-31"))
            assert ours == pytest.approx(theirs, abs=1), name
