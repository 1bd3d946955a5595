import pytest
from hypothesis import settings

from nexus.sim.model import Model
from support.harness import MODEL_KEY, Harness

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")


@pytest.fixture
def nexus(request, tmp_path):
    """Not started yet. No actor may crash unless the test planted that."""
    with Harness(tmp_path, **getattr(request, "param", {})) as harness:
        yield harness
    if harness.state.alert_log.exists():
        crashes = [
            line for line in harness.alerts().splitlines() if " crashed: " in line or "straggler" in line
        ]
        assert all("planted crash" in line for line in crashes), harness.state.activity_log.read_text()
    if harness.output.exists():
        assert "Traceback" not in harness.output.read_text()


@pytest.fixture
def model(nexus):
    """Makes real Claude Code the daemon's agent, with this scripted model behind it."""
    with Model(MODEL_KEY) as server:
        nexus.use_claude(server)
        yield server
        nexus.stop()
