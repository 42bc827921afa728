import subprocess

import pytest

from lab import paths
from lab.ansible_env import ansible_environment
from lab.sandbox import Sandbox

SCENARIOS = sorted(file.parent.name for file in paths.CHECKOUT.glob("molecule/*/molecule.yml"))


@pytest.mark.deep
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(scenario):
    environment = {name: value for name, value in ansible_environment().items() if not name.startswith("PYTEST_")}
    try:
        done = subprocess.run(
            ["molecule", "test", "--scenario-name", scenario],
            cwd=paths.CHECKOUT,
            env=environment | {"NO_COLOR": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1200,
        )
    finally:
        Sandbox(paths.RUNS / f"molecule-{scenario}").close()
    assert done.returncode == 0, done.stdout[-20000:]
    assert "Idempotence completed successfully" in done.stdout or "idempotence: Executed: Successful" in done.stdout
