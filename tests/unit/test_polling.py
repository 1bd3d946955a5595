"""The poller's pace, on a virtual clock, against repos that want all they can get."""

import itertools
from bisect import bisect_left
from collections import Counter
from types import SimpleNamespace

import anyio
import pytest
import trio.testing

from nexus.actors.poller.pace import LookPacer, Pace
from nexus.logs import Alerts
from nexus.net.client import Response
from nexus.policy import polling
from nexus.policy.polling import Attention, Minute, Quota, Rank

CONTROL = 0


class Hour:
    """Each repo is looked at as its follower would, with `reads` more requests if it is noisy."""

    def __init__(self, repos, used=(), noisy=(), reads=2, remaining=5000, seconds=0.05):
        self.attention = Attention()
        self.attention.watch(CONTROL, range(1, repos + 1), used)
        self.repos, self.noisy, self.reads, self.remaining, self.seconds = (
            repos,
            noisy,
            reads,
            remaining,
            seconds,
        )
        self.polls, self.others, self.looks, self.alerts = [], [], Counter(), Alerts()
        self.minute, self.points = Minute(), []

    def run(self, seconds, writes_a_minute=0):
        async def write():
            while writes_a_minute:
                self.spend(5)
                await anyio.sleep(60 / writes_a_minute)

        async def main():
            github = SimpleNamespace(minutes={1: self.minute})
            self.pace = Pace(
                SimpleNamespace(now=anyio.current_time, alerts=self.alerts, github=github), 1, self.attention
            )
            self.resets_at = int(anyio.current_time()) + 3600
            with anyio.move_on_after(seconds):
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(write)
                    for repo in range(self.repos + 1):
                        if repo in self.noisy or self.attention.rank(repo) is not Rank.QUIET:
                            tasks.start_soon(self.follow, repo)

        anyio.run(
            main, backend="trio", backend_options={"clock": trio.testing.MockClock(autojump_threshold=0)}
        )
        return self

    def spend(self, points):
        self.minute.add(anyio.current_time(), writes=points > 1)
        self.points += [anyio.current_time()] * points

    async def follow(self, repo):
        while True:
            began, pacer = anyio.current_time(), LookPacer(self.pace, repo, self.attention.rank(repo), False)
            for is_poll in [True] + [False] * self.reads * (repo in self.noisy):
                await pacer.before(is_poll)
                (self.polls if is_poll else self.others).append(anyio.current_time())
                self.spend(1)
                self.remaining -= repo in self.noisy
                stated = {"limit": 5000, "remaining": self.remaining, "reset": self.resets_at}
                await anyio.sleep(self.seconds)
                headers = {f"x-ratelimit-{name}": str(value) for name, value in stated.items()}
                pacer.after(Response(200 if repo in self.noisy else 304, headers, b"", None, self.seconds))
            self.looks[repo] += 1
            await anyio.sleep_until(began + max(1, self.attention.least_interval(repo, self.pace.polls.cost)))


def fullest_minute(times):
    return max(bisect_left(times, start + 60) - index for index, start in enumerate(times))


def test_the_control_repo_and_five_in_use_get_a_poll_a_second():
    hour = Hour(100, used=range(1, 9)).run(120)
    assert hour.looks == dict.fromkeys(range(6), 120)


def test_many_turns_at_once_slow_their_repos_but_not_the_control_repo():
    hour = Hour(100, used=range(1, 6))
    hour.attention.at_work = set(range(10, 40))
    hour.run(180)
    assert fullest_minute(hour.polls) <= 450
    assert hour.looks[CONTROL] >= 179
    assert min(hour.looks.values()) >= 5


def test_a_backlog_shares_half_the_limit_with_the_polls_and_holds_up_no_stop():
    hour = Hour(100, used=range(1, 6), noisy=range(50, 60), reads=10**4)
    hour.run(30)
    before = len(hour.others)
    hour = Hour(100, used=range(1, 6), noisy=range(50, 60), reads=10**4).run(150)
    assert fullest_minute(sorted(hour.polls + hour.others[before:])) <= 450
    assert hour.looks[CONTROL] >= 149
    assert len(hour.others) > 400


@pytest.mark.parametrize("noisy", [[2], range(1, 40)], ids=["one in use", "many"])
def test_noise_takes_half_the_quota_at_most_and_slows_no_calm_repo(noisy):
    hour = Hour(40, used=[2], noisy=noisy).run(3599)
    assert 2500 <= hour.remaining < 3000
    assert hour.looks[CONTROL] >= 3590
    assert "polling for installation 1 is slowed" in hour.alerts.standing()[0]


def test_the_last_of_a_quota_is_left_to_writes():
    assert Hour(3, noisy=[1, 2], remaining=100).run(3599).remaining >= 50


def test_slow_answers_slow_the_polls():
    hour = Hour(5, seconds=0.8).run(300)
    assert hour.alerts.standing() == [
        "GitHub is slow, so installation 1 is polled less often: it takes 0.8 s to answer"
    ]
    late = [time for time in hour.polls if time > hour.polls[0] + 60]
    assert fullest_minute(late) * (0.8 - 0.3) <= 48
    assert hour.looks[CONTROL] > max(hour.looks[repo] for repo in range(1, 6))


def test_a_few_repos_are_all_in_use_and_of_many_only_the_last_used():
    attention = Attention()
    attention.watch(CONTROL, range(1, 6), [])
    assert {attention.rank(repo) for repo in range(1, 6)} == {Rank.IN_USE}
    attention.watch(CONTROL, range(1, 20), [7, 99])
    for repo in (1, 2, 3, CONTROL, 4, 5):
        attention.note_use(repo)
    attention.at_work = {19}
    ranks = [attention.rank(repo) for repo in (CONTROL, 19, 5, 4, 1, 7)]
    assert ranks == [Rank.FIRST, Rank.FIRST, Rank.FIRST, Rank.IN_USE, Rank.IN_USE, Rank.QUIET]


@pytest.mark.parametrize(("repos", "each"), list(itertools.product([6, 100, 1000], [0.002, 0.02, 0.09, 0.4])))
def test_glances_stay_within_half_the_points_and_half_the_time(repos, each):
    size, now, points, work = polling.MOST_IN_A_GLANCE, 0, 0, 0
    while now < 3600:
        asked = min(size, repos)
        seconds = min(asked * each, 10)
        size = polling.glance_size(size, asked, seconds, has_failed=seconds == 10)
        points, work = points + 1, work + seconds
        now += polling.glance_gap(asked / repos, seconds, Quota(5000, 5000 - points, 3600), now, 1)
    assert points <= 2500
    assert work <= 1800
    assert seconds < 5


def test_on_a_half_spent_quota_a_busy_control_repo_still_gets_through_in_seconds():
    hour = Hour(40, used=range(1, 6), noisy=range(40), remaining=2700).run(600)
    assert hour.looks[CONTROL] >= 600 / 10
    assert max(hour.looks[repo] for repo in range(1, 40)) < 15


def test_polling_gives_way_to_writes_even_if_all_endpoints_share_one_limit():
    hour = Hour(5, noisy=range(1, 6)).run(180, writes_a_minute=70)
    assert fullest_minute(hour.points) < 850
    assert hour.looks[CONTROL] >= 179
