"""A State whose pools are all up to date, rendered by the lab's stand-in."""

from dataclasses import replace

from lab.api import manifest
from lab.nodes import node_manifest
from lab.releases import RELEASES
from lab.standins import rendering
from plugins.module_utils.cluster.machine_config.state import State
from plugins.module_utils.cluster.pools import PREFIX, members_by_pool

NODES = {"control": ["master"], "w1": ["worker"], "w2": ["worker"]}


def named(items):
    return {item["metadata"]["name"]: item for item in items}


def settled(*more, version=(4, 21, 3), **nodes):
    """`more` are further configs and pools; `nodes` further nodes with their roles. All nodes are a year old."""
    release = replace(RELEASES["current"], openshift=".".join(map(str, version)))
    items = [*rendering.base_objects("master", release), *rendering.base_objects("worker", release), *more]
    pools, configs = (named(i for i in items if i["kind"] == kind) for kind in ("MachineConfigPool", "MachineConfig"))
    made = named(node_manifest(name, "192.0.2.1", release, roles) for name, roles in (NODES | nodes).items())
    state = State(pools, made, configs, {}, version)
    for name, members in members_by_pool(made.values(), pools.values()).items():
        selected, rendered = rendering.selected_by(pools[name], list(configs.values()), release), f"rendered-{name}"
        state.rendered[rendered] = manifest("MachineConfig", rendered, spec=rendering.merge(selected, release))
        pools[name]["spec"]["configuration"] = {"name": rendered, "source": [{"name": n} for n in named(selected)]}
        for node in members:
            notes = {"currentConfig": rendered, "desiredConfig": rendered, "state": "Done"}
            node["metadata"]["annotations"] = {PREFIX + key: value for key, value in notes.items()}
            node["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    return state


def actions(plan):
    return {node: action for pool in plan.pools for node, action in pool.actions.items() if action != "none"}
