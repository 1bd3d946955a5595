"""Which troubles earn a push, second by second."""

from nexus.policy.troubles import Lookout, Push, Trouble

OUTAGE, ACCESS, DISK = Trouble.OUTAGE, Trouble.ACCESS, Trouble.DISK


def pushed(*stretches, lookout=None):
    """Each stretch is its seconds, then what is wrong during it."""
    lookout, told, now = lookout or Lookout({}), [], 10**9
    for seconds, *troubles in stretches:
        for _ in range(seconds):
            now += 1
            told += lookout.observe(dict.fromkeys(troubles, ""), now)
    return [f"{push.about}{' over' * push.is_all_clear}" for push in told]


def test_blips_earn_nothing():
    assert pushed(*[(50, OUTAGE), (5,)] * 20, (600,)) == []


def test_flapping_is_one_episode():
    assert pushed(*[(90, OUTAGE), (100,)] * 20, (30,)) == ["outage", "outage over"]


def test_slow_flapping_is_two_at_most():
    assert pushed(*[(90, DISK), (900,)] * 20, (3600,)) == ["disk", "disk over"] * 2


def test_an_outage_is_no_sign_that_a_refusal_has_ended():
    assert pushed((20, ACCESS), (600, OUTAGE), (600, ACCESS)) == ["access", "outage", "outage over"]


def test_an_episode_outlasts_a_restart():
    first = Lookout({})
    assert pushed((90, OUTAGE), lookout=first) == ["outage"]
    assert pushed((10,), (90, OUTAGE), (130,), lookout=Lookout(first.episodes)) == ["outage over"]


def test_what_is_routine_gets_no_all_clear():
    assert pushed((1, Trouble.SESSION), (600,)) == ["session-crash-loop"]


def test_every_trouble_has_its_words():
    assert all("noon" in Push(trouble, 0).words("noon")[1] for trouble in Trouble)
