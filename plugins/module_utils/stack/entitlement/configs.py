"""The entitlement's MachineConfig, and the older ones that it supersedes. They are known by the paths they write."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from ...cluster.machine_config import gpu_pool
from ...cluster.machine_config.ignition import (
    WORKER_FIRST,
    File,
    config_by_path,
    entries_of,
    files_of,
    kernel_arguments,
    other_parts,
)
from ...cluster.machine_config.pausing import paused_by_us_for
from ...cluster.machine_config.request import Config
from ...cluster.machine_config.state import State
from ...cluster.pools import ROLE, WORKER, pools_selecting, selects_config, sources
from ...errors import GpuFleetError
from ...kube.kinds import Object
from ...kube.objects import is_ours, labels_of, name_of
from .certificate import Entitlement, blocks_in, parse_entitlement

FOLDER = "/etc/pki/entitlement/"
PEM_PATHS = (f"{FOLDER}entitlement.pem", f"{FOLDER}entitlement-key.pem")
RHSM_PATH = "/etc/rhsm/rhsm.conf"
# The driver container's dnf finds Red Hat's repositories through these settings.
RHSM_CONF = b"""[server]
hostname = subscription.rhsm.redhat.com
prefix = /subscription
port = 443

[rhsm]
baseurl = https://cdn.redhat.com
ca_cert_dir = /etc/rhsm/ca/
repo_ca_cert = %(ca_cert_dir)sredhat-uep.pem
productCertDir = /etc/pki/product
entitlementCertDir = /etc/pki/entitlement
consumerCertDir = /etc/pki/consumer
manage_repos = 1
"""


def entitlement_paths(config: Object | None) -> list[str]:
    return [path for path in entries_of(config) if path.startswith(FOLDER)]


def entitlement_configs(state: State) -> list[Object]:
    return [config for _, config in sorted(state.configs.items()) if entitlement_paths(config)]


def entitlement_in(files: Mapping[str, File]) -> Entitlement | None:
    """None unless the files hold a certificate and its key."""
    with contextlib.suppress(GpuFleetError):
        contents = [file.content for path, file in sorted(files.items()) if path.startswith(FOLDER)]
        return parse_entitlement([block for content in contents for block in blocks_in(content, "")], "")
    return None


def _does_nothing_else(config: Object) -> bool:
    others = entries_of(config).keys() - {*entitlement_paths(config), RHSM_PATH}
    return not (others or kernel_arguments(config) or other_parts(config))


@dataclass
class Change:
    configs: list[Config] = field(default_factory=list)
    superseded: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def remove(self, config: Object) -> bool:
        if _does_nothing_else(config):
            self.configs.append(Config(name_of(config), present=False))
        else:
            self.warnings.append(f"{name_of(config)} stays, since it sets more than the entitlement. Edit it by hand.")
        return _does_nothing_else(config)


def plan_removal(state: State, remove_old: bool) -> Change:
    change = Change()
    for config in entitlement_configs(state):
        if is_ours(config) or remove_old:
            change.remove(config)
        else:
            change.warnings.append(f"{name_of(config)} still puts an entitlement on nodes. remove_old removes it too.")
    # After an interrupted removal the config is gone, and only a paused or updating pool still names it.
    remembered = {name for pool in state.pools.values() for name in sources(pool, "status") | paused_by_us_for(pool)}
    change.configs += [Config(name, present=False) for name in sorted(remembered - state.configs.keys())]
    return change


def _overriding_name(state: State, pool: str, own: Object | None, conflicting: list[Object]) -> str:
    """A name that sorts after the conflicting configs, so that this config overrides them."""
    if state.version >= WORKER_FIRST:
        custom = [other for other in conflicting if labels_of(other).get(ROLE) != WORKER]
        if pool == WORKER and custom:
            raise GpuFleetError(
                f"{name_of(custom[0])} writes the entitlement for a custom pool, where it always overrides a worker "
                "config. Remove it with remove_old (in the role: entitlement_remove_old), or aim at that pool."
            )
        conflicting = conflicting if pool == WORKER else custom
    last = max(map(name_of, conflicting), default="")
    names = [*([name_of(own)] if own else []), f"99-{pool}-gpufleet-entitlement", f"{last}-gpufleet-{pool}"]
    return next(name for name in names if name > last)


def _files(entitlement: Entitlement, in_place: Mapping[str, File], rhsm_is_provided: bool) -> tuple[File, ...]:
    """If the nodes already have this certificate, their files are kept byte for byte, so that none reboots."""
    present = entitlement_in({path: in_place[path] for path in PEM_PATHS if path in in_place})
    unchanged = bool(present and present.certificate == entitlement.certificate and in_place.keys() >= set(PEM_PATHS))
    files = [in_place[path] if unchanged else File(path, entitlement.pem) for path in PEM_PATHS]
    if not rhsm_is_provided and (RHSM_PATH in in_place or not unchanged):
        files.append(in_place.get(RHSM_PATH, File(RHSM_PATH, RHSM_CONF)))
    return tuple(files)


def plan_install(state: State, entitlement: Entitlement, pool_name: str, remove_old: bool) -> Change:
    pool = state.pools.get(pool_name) or gpu_pool.new_pool(pool_name)
    labels = gpu_pool.config_labels(pool)
    reached = [pool, *(other for other in state.pools.values() if selects_config(other, labels))]
    found = [c for c in entitlement_configs(state) if any(selects_config(p, labels_of(c)) for p in reached)]
    own = [config for config in found if is_ours(config) and labels.items() <= labels_of(config).items()]
    change, conflicting = Change(), []
    for config in (config for config in found if config not in own):
        # Our earlier config for a custom pool would override the new worker config there.
        obsolete = is_ours(config) and pool_name == WORKER
        if not ((remove_old or obsolete) and change.remove(config)):
            change.superseded.append(name_of(config))
            conflicting += [config] if entries_of(config).keys() & set(PEM_PATHS) else []
            if strays := set(entitlement_paths(config)) - set(PEM_PATHS):
                change.warnings.append(f"{name_of(config)} also puts {min(strays)} on the nodes, which dnf may use.")
    name = _overriding_name(state, pool_name, own[-1] if own else None, conflicting)
    change.configs += [Config(name_of(config), present=False) for config in own if name_of(config) != name]

    selected = state.configs_of(pool)
    paths = (*PEM_PATHS, RHSM_PATH)
    in_place = {path: files_of(c)[path] for path, c in config_by_path(selected, state.version).items() if path in paths}
    leaving = {name, *(config.name for config in change.configs)}
    rhsm_is_provided = any(RHSM_PATH in entries_of(config) and name_of(config) not in leaving for config in selected)
    change.configs.insert(0, Config(name, pool_name, _files(entitlement, in_place, rhsm_is_provided)))
    return change


def nodes_losing_entitlement(state: State, change: Change, names: Collection[str]) -> list[str]:
    """The nodes whose pool would lose all its entitlement configs."""
    removed = {config.name for config in change.configs if not config.present}
    bare = set()
    for name, pool in state.pools.items():
        has = {name_of(config) for config in state.configs_of(pool) if entitlement_paths(config)}
        bare |= {name} if has and has <= removed else set()
    return [name for name in names if bare.intersection(pools_selecting(state.nodes[name], state.pools.values()))]
