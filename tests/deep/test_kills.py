"""SIGKILL after each changing task, after each write and at random moments. FAULT_MATRIX=all runs them all."""

import contextlib
import functools
import itertools
import json
import os
import random
import time

import pytest

from lab import legacy_workloads
from lab.faulty_api import FaultyApi
from lab.sandbox import Sandbox
from lab.scenarios import Lab
from tests.support.killing import WriteKiller, final_state, run_and_kill

pytestmark = pytest.mark.deep

PLAYS = {
    "gpufleet.openshift.site": (),
    "gpufleet.openshift.remove": ("-e", "node_remove_nodes=gpu-1.ocp4.example.com node_remove_delete_disk=true"),
}
SAMPLE = [("default", "each change")]
MATRIX = list(itertools.product(["default", "legacy", "mixed", "tenancy"], ["each change", "seed 1"]))
# What these two write includes all that `default` does.
MATRIX += [("legacy", "each write"), ("tenancy", "each write")]
RANDOM_KILLS = 6


@contextlib.contextmanager
def started(scenario):
    with Sandbox.temporary() as sandbox:
        lab = Lab(sandbox)
        lab.start(scenario)
        if scenario == "legacy":
            legacy_workloads.heal_osd(lab.cluster)
        yield lab


@functools.cache
def undisturbed(scenario):
    """For each playbook, the state that it ends in and its seconds."""
    with started(scenario) as lab:
        outcomes = {}
        for playbook, options in PLAYS.items():
            begun = time.monotonic()
            run, _ = run_and_kill(playbook, lab.inventory, *options)
            seconds = time.monotonic() - begun
            assert run.returncode == 0, run.output
            outcomes[playbook] = final_state(lab), seconds
        return outcomes


def moments(way, door, seconds):
    """Each run takes up where the last was killed, so its first change is the next changing task."""
    if way == "each change":
        return itertools.repeat({"after_changes": 1}, 40)
    if way == "each write":
        return itertools.repeat({"killer": WriteKiller(door)}, 80)
    chance = random.Random(way)
    # As shares of a whole run, or on a slow machine every kill would come before the first change.
    shares = sorted(chance.uniform(0.25, 0.75) for _ in range(RANDOM_KILLS))
    return [*({"after_seconds": share * seconds} for share in shares), {}]


@pytest.mark.parametrize(("scenario", "way"), MATRIX if os.getenv("FAULT_MATRIX") == "all" else SAMPLE)
def test_the_next_run_reaches_the_state_of_an_undisturbed_one(scenario, way):
    expected = undisturbed(scenario)
    with started(scenario) as lab, (door := FaultyApi(lab.cluster, 0, 0)).serving() as connection:
        through_door = ("-e", json.dumps({"gpu_cluster_connection": connection})) if way == "each write" else ()
        for playbook, options in PLAYS.items():
            kills, (wanted, seconds) = [], expected[playbook]
            for moment in moments(way, door, seconds):
                run, killed_at = run_and_kill(playbook, lab.inventory, *options, *through_door, **moment)
                if not killed_at:
                    break
                kills.append(killed_at)
            print(f"{scenario}, {way}, {playbook}: {len(kills)} kills: {kills}")
            assert kills and run.returncode == 0, (kills, run.output[-6000:])
            state = final_state(lab)
            assert {key: (state[key], wanted[key]) for key in state if state[key] != wanted[key]} == {}, kills
