"""What every provider of VMs must do, shown on its module. Each has an adapter, which looks at the server itself."""

import base64
import contextlib
import importlib
import json
from pathlib import Path

import pytest

from lab.sandbox import Sandbox
from plugins.plugin_utils.inventory import derived_mac
from plugins.plugin_utils.providers import providers_of
from tests.integration.vm_providers.adapters.base import CARDS
from tests.support.running import succeeds

PROVIDERS = providers_of("passthrough_vm")
A, B, THEIRS = (f"{name}.ocp4.example.com" for name in ("gpu-1", "gpu-2", "desktop"))
CLUSTER = {"id": "6f1c2a9e-0b57-4c1e-9d0a-3e8f5b7a2c41", "version": "4.20.1"}
TOKEN = "a-secret-token"
IGNITION = {"ignition": {"version": "3.2.0", "config": {"merge": [{"source": f"data:,{TOKEN}"}]}}}
ENCODED = base64.b64encode(json.dumps(IGNITION).encode()).decode()
# The Node, as the stages describe it to a provider.
UNKNOWN = {"registered": False, "ready": False, "drained_for": "", "version": ""}
AT_WORK = UNKNOWN | {"registered": True, "ready": True, "version": CLUSTER["version"]}
DRAINED, LEAVING = (AT_WORK | {"drained_for": purpose} for purpose in ("restart", "removal"))
MOST_KILLS = 40


def vm(name=A, model="L40S", count=1, **more):
    sizes = {"cpus": 4, "memory_mib": 16384, "disk_gib": 120}
    wish = {"name": name, "mac": derived_mac(name), "gpus": {"model": model, "count": count}, "node": UNKNOWN}
    return wish | sizes | more


class Site:
    def __init__(self, provider, adapter):
        self.provider, self.server = provider, adapter

    def call(self, *vms, check=False, cluster=CLUSTER, writes_allowed=None):
        """As in the stages, only a call that may make a VM has the Ignition. No answer may show a secret."""
        arguments = {"vms": [self.server.vm_options() | wish for wish in vms], "cluster": cluster}
        if any(wish.get("state", "present") in ("present", "stopped") for wish in vms):
            arguments["ignition"] = ENCODED
        result = succeeds(self.server.call(self.provider.module, arguments, check, writes_allowed))
        shown = json.dumps(result)
        assert [
            secret for secret in (TOKEN, ENCODED[:40], ENCODED[-40:], *self.server.secrets) if secret in shown
        ] == []
        return result

    def does(self, wish, **options):
        [own] = self.call(wish, **options)["vms"]
        assert own["ok"], own["reason"]
        return own

    def refuses(self, wish, **options):
        """The reason, which the plan and the run must agree on."""
        with self.unchanged():
            [planned], [own] = (self.call(wish, check=check, **options)["vms"] for check in (True, False))
        assert not own["ok"] and not own["actions"] and (planned["ok"], planned["reason"]) == (False, own["reason"])
        return own["reason"]

    def plans_and_does(self, wish):
        with self.unchanged():
            planned = self.does(wish, check=True)
        done = self.does(wish)
        assert done["actions"] and done["actions"] == planned["actions"]
        return done

    def is_done(self, wish):
        with self.unchanged():
            result = self.call(wish)
        [own] = result["vms"]
        return own["ok"] and not (result["changed"] or own["actions"] or own["drift"])

    def remove(self, name=A, **more):
        """The Node is deleted between the two calls."""
        self.does(vm(name, state="halted", node=LEAVING))
        return self.does(vm(name, state="absent", **more))

    def does_one_write_at_a_time(self, wish):
        """Kills the module before its second write until it gets through. One that repeats a write gets one more."""
        earlier, allowed = None, 1
        for kills in range(MOST_KILLS):
            result = self.call(wish, writes_allowed=allowed)
            if "killed_after" not in result:
                assert result["vms"][0]["ok"], result["vms"][0]["reason"]
                return kills
            made = result["killed_after"]
            earlier, allowed = made, allowed + 1 if earlier and made[: len(earlier)] == earlier else 1
        pytest.fail(f"It never gets further than {earlier}.")

    @contextlib.contextmanager
    def unchanged(self):
        before = self.server.everything()
        yield
        assert self.server.everything() == before

    def machine(self, name=A):
        return self.server.machines()[name]


@pytest.fixture(scope="module", params=PROVIDERS)
def started(request):
    with Sandbox.temporary() as sandbox:
        adapter = importlib.import_module(f"tests.integration.vm_providers.adapters.{request.param}").Adapter(sandbox)
        try:
            yield Site(PROVIDERS[request.param], adapter)
        finally:
            adapter.stop()


@pytest.fixture
def site(started):
    started.server.reset()
    return started


def test_each_provider_of_vms_has_an_adapter_and_can_be_repaired():
    assert {file.stem for file in Path(__file__).parent.glob("adapters/*.py")} == {"base", *PROVIDERS}
    assert all(provider.can_power for provider in PROVIDERS.values())


def test_cards_go_by_model_and_count_as_planned_and_a_second_run_changes_nothing(site):
    wishes = [vm(A, "l40s", 2), vm(B, "T4", cpus="6", memory_mib=" 8192")]
    with site.unchanged():
        plan = site.call(*wishes, check=True)
    made = site.call(*wishes)
    assert plan["changed"] and made["changed"]
    assert [(own["name"], own["ok"], own["existed"]) for own in made["vms"]] == [(A, True, False), (B, True, False)]
    assert [own["actions"] for own in made["vms"]] == [own["actions"] for own in plan["vms"]]
    machines = site.server.machines()
    assert {name: (m.running, m.models, m.cpus, m.memory_mib, m.mac) for name, m in machines.items()} == {
        A: (True, ["L40S", "L40S"], 4, 16384, derived_mac(A)),
        B: (True, ["T4"], 6, 8192, derived_mac(B)),
    }
    assert {machine.disk for machine in machines.values()} == site.server.disks() and len(site.server.disks()) == 2
    assert all(json.loads(own.ignition)["ignition"] == IGNITION["ignition"] for own in machines.values())

    with site.unchanged():
        again, listed = site.call(*wishes), site.call()
    assert not again["changed"] and not listed["changed"] and not again.get("warnings")
    assert [(own["ok"], own["existed"], own["drift"]) for own in again["vms"]] == [(True, True, [])] * 2
    assert sorted(card["model"] for card in listed["cards"]) == list(CARDS)
    for card in listed["cards"]:
        [holder] = card["holders"]
        assert ("gpu-2" if card["model"] == "T4" else "gpu-1") in holder and card["passthrough"]["problems"] == []
    if site.provider.has_own_hosts:
        assert len({card["host"] for card in listed["cards"]}) == 1
        assert {own["name"]: own["running"] for own in again["managed"]} == {A: True, B: True}


def test_without_a_free_card_a_vm_is_refused_and_the_others_go_on(site):
    site.server.add_foreign(THEIRS, "L40S")
    assert "desktop" in site.refuses(vm(count=2))
    assert "H100" in site.refuses(vm(model="H100"))
    # Two that want the last card.
    assert [own["ok"] for own in site.call(vm(A), vm(B), check=True)["vms"]] == [True, False]
    assert [own["ok"] for own in site.call(vm(A), vm(B))["vms"]] == [True, False]
    assert set(site.server.machines()) == {THEIRS, A}
    # A VM that is off for a repair must find its card again.
    site.does(vm(state="halted", node=DRAINED))
    assert "gpu-1" in site.refuses(vm(B))


def test_a_foreign_vm_of_the_nodes_name_is_never_touched(site):
    site.server.add_foreign(A, "T4")
    wishes = [vm(state=state) for state in ("present", "stopped", "halted", "restarted")]
    with site.unchanged():
        for wish in (*wishes, vm(state="absent", delete_disk=True)):
            result = site.call(wish)
            assert "did not make" in result["vms"][0]["reason"] and not result["vms"][0]["ok"]
    assert site.machine().running and not result.get("managed")


def test_no_vm_is_made_or_switched_on_for_a_node_that_runs_elsewhere(site):
    assert "runs elsewhere" in site.refuses(vm(node=AT_WORK))
    assert "runs elsewhere" in site.refuses(vm(state="absent", node=AT_WORK))
    assert "no such VM" in site.refuses(vm(state="started"))


def test_drift_is_reported_while_it_runs_and_applied_once_it_is_halted(site):
    site.does(vm())
    before, changed = site.machine(), vm(model="T4", cpus=6, memory_mib=8192, node=AT_WORK)
    with site.unchanged():
        result = site.call(changed)
        unwarned = site.call(changed | {"warn_of_drift": False})
        forecast = site.does(changed | {"state": "stopped"}, check=True)
        unmet = site.call(changed | {"state": "stopped", "gpus": {"model": "T4", "count": 2}}, check=True)
    [own] = result["vms"]
    assert own["ok"] and not result["changed"] and all(word in str(own["drift"]) for word in ("T4", "6", "8192"))
    assert "passthrough_vm_apply_drift" in str(result["warnings"]) and not unwarned.get("warnings")
    # The forecast is all that keeps a node from being drained for a change that cannot be made.
    assert forecast["actions"] and not unmet["vms"][0]["ok"]

    changed["node"] = DRAINED
    site.does(changed | {"state": "halted"})
    assert (site.machine().running, site.machine().models) == (False, ["L40S"])
    assert site.plans_and_does(changed)["drift"] == []
    after = site.machine()
    assert (after.running, after.models, after.cpus, after.memory_mib) == (True, ["T4"], 6, 8192)
    assert (after.disk, after.mac) == (before.disk, before.mac) and site.is_done(changed)
    site.does(vm(B, count=2), check=True)


def test_a_removal_keeps_the_disk_which_boots_again_only_in_its_cluster_and_release(site):
    site.does(vm())
    disk = site.machine().disk
    site.plans_and_does(vm(state="halted", node=LEAVING))
    site.plans_and_does(vm(state="absent"))
    assert (site.server.machines(), site.server.disks(), site.server.leftovers()) == ({}, {disk}, [])
    assert site.is_done(vm(state="absent"))

    other, upgraded = CLUSTER | {"id": "another-cluster"}, CLUSTER | {"version": "4.21.0"}
    assert f"belongs to the cluster {CLUSTER['id']}" in site.refuses(vm(boot_kept_disk=True), cluster=other)
    assert "last ran OpenShift 4.20.1" in site.refuses(vm(), cluster=upgraded)
    site.does(vm(boot_kept_disk=True), cluster=upgraded, check=True)
    site.plans_and_does(vm(model="T4"))
    again = site.machine()
    assert (again.running, again.models, again.disk, site.server.disks()) == (True, ["T4"], disk, {disk})


def test_delete_disk_takes_only_that_nodes_disk_attached_or_kept(site):
    site.call(vm(A), vm(B))
    first, second = site.machine(A).disk, site.machine(B).disk
    site.remove(A, delete_disk=True)
    assert site.server.disks() == {second} and site.machine(B).running
    site.remove(B)
    site.plans_and_does(vm(B, state="absent", delete_disk=True))
    assert (site.server.machines(), site.server.disks(), site.server.leftovers()) == ({}, set(), [])
    site.does(vm(), cluster=CLUSTER | {"id": "another-cluster"})
    assert site.machine().disk not in (first, second, None)


def test_a_repair_switches_a_vm_off_and_on_and_applies_no_drift(site):
    site.does(vm())
    before, drifted = site.machine(), vm(model="T4", cpus=6, node=DRAINED)
    assert site.is_done(vm(state="started", node=AT_WORK))
    site.plans_and_does(drifted | {"state": "halted"})
    assert not site.machine().running and site.is_done(drifted | {"state": "halted"})
    for state in ("started", "restarted"):
        earlier = site.server.everything()
        assert site.plans_and_does(drifted | {"state": state})["existed"]
        assert site.machine() == before and site.server.everything() != earlier


@pytest.mark.deep
def test_a_kill_between_any_two_writes_is_finished_by_the_next_run(site):
    kills = site.does_one_write_at_a_time(vm())
    made = site.machine()
    assert (made.running, made.models, made.mac, made.cpus) == (True, ["L40S"], derived_mac(A), 4)
    assert TOKEN in made.ignition and site.server.disks() == {made.disk} and site.is_done(vm())

    changed = vm(model="T4", node=DRAINED)
    for wish in (changed | {"state": "halted"}, changed, changed | {"state": "restarted"}):
        kills += site.does_one_write_at_a_time(wish)
    assert (site.machine().running, site.machine().models) == (True, ["T4"]) and site.is_done(changed)

    for wish in (vm(state="halted", node=LEAVING), vm(state="absent")):
        kills += site.does_one_write_at_a_time(wish)
    assert (site.server.machines(), site.server.disks(), site.server.leftovers()) == ({}, {made.disk}, [])
    kills += site.does_one_write_at_a_time(vm())
    assert site.machine() == made and site.server.disks() == {made.disk} and site.is_done(vm())

    for wish in (vm(state="halted", node=LEAVING), vm(state="absent", delete_disk=True)):
        kills += site.does_one_write_at_a_time(wish)
    assert (site.server.machines(), site.server.disks(), site.server.leftovers()) == ({}, set(), [])
    # Or the adapter's pattern misses the writes.
    assert kills >= 5


@pytest.mark.deep
def test_a_vm_that_a_kill_left_half_made_can_be_removed_and_blocks_nothing(site):
    assert "killed_after" in site.call(vm(), writes_allowed=2)
    site.does(vm(state="halted"))
    site.does(vm(state="absent"))
    assert site.server.machines() == {}
    site.does(vm(count=2))
    assert site.machine().running and site.server.disks() == {site.machine().disk}
