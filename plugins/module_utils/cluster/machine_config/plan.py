"""Works out, without a server, which pools and nodes a change touches and why it must not start."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...errors import GpuFleetError
from ...kube.kinds import Object
from ...kube.objects import name_of, true_condition
from ...wording import listing
from .. import pools
from ..pools import MASTER, WORKER, note, target_of
from . import gpu_pool
from .disruption import NONE, Content, disruption
from .ignition import File, config_by_path, entries_of, in_merge_order, kernel_arguments, read_entry
from .pausing import is_paused, paused_by_us_for
from .request import Config, Options
from .state import State
from .writes import Write, wanted_object, why_not_editable


@dataclass(frozen=True)
class Goal:
    """What a pool's rendered config must show, as far as this change goes."""

    sources: frozenset[str]
    former_sources: frozenset[str]
    files: Mapping[str, File | None]
    arguments: frozenset[str]  # the kernel arguments that the change is about
    expected_arguments: Sequence[str]  # those of them that remain, in order

    def is_in(self, rendered: Object | None) -> bool:
        entries = entries_of(rendered)
        arguments = [word for word in kernel_arguments(rendered) if word in self.arguments]
        has_files = all(read_entry(entries.get(path)) == file for path, file in self.files.items())
        return rendered is not None and has_files and arguments == self.expected_arguments

    def is_named_by(self, pool: Object) -> bool:
        named = pools.sources(pool, "spec")
        return self.sources <= named and not self.former_sources & named


@dataclass
class PoolPlan:
    pool: Object
    goal: Goal
    actions: dict[str, str]  # by node, in the order of their update
    joining: list[str]
    is_new: bool
    writes: int  # how many of the writes it selects
    has_work: bool

    @property
    def name(self) -> str:
        return name_of(self.pool)

    @property
    def max_unavailable(self) -> int:
        return pools.max_unavailable(self.pool, len(self.actions))

    @property
    def stays_paused(self) -> bool:
        return is_paused(self.pool) and not paused_by_us_for(self.pool)


@dataclass
class Plan:
    writes: list[Write] = field(default_factory=list)
    pools: list[PoolPlan] = field(default_factory=list)
    labels: dict[str, dict[str, str]] = field(default_factory=dict)  # by node, to move it into the GPU pool
    future_nodes: list[str] = field(default_factory=list)  # nodes that do not exist yet, and would then be updated
    refusals: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def active(self) -> list[PoolPlan]:
        return [pool for pool in self.pools if pool.has_work]


class _Planner:
    def __init__(self, state: State, configs: Sequence[Config], options: Options) -> None:
        self.before, self.options, self.plan = state, options, Plan()
        self.after = replace(state, pools=dict(state.pools), nodes=dict(state.nodes), configs=dict(state.configs))
        wants_default = any(config.present and not config.pool for config in configs)
        self.gpu_pool = options.gpu_pool or gpu_pool.USUAL_NAME
        if wants_default or options.gpu_pool:
            self.gpu_pool = gpu_pool.gpu_pool_name(state.pools, options.gpu_pool)
        self.configs = [replace(config, pool=config.pool or self.gpu_pool) for config in configs]
        self.present = [config for config in self.configs if config.present]
        self.names = [config.name for config in configs]

    def plan_writes(self) -> None:
        for config in self.configs:
            live, wanted = self.before.configs.get(config.name), None
            self.after.configs.pop(config.name, None)
            if config.present:
                pool = self._pool_for(config)
                labels = gpu_pool.config_labels(pool)
                wanted = wanted_object(config, labels, live, self._rendered_of(pool), self.before.version)
                self.after.configs[config.name] = wanted
            if wanted is not live:
                self.plan.writes.append(Write(config.name, live, wanted))
        self.plan.refusals += filter(None, map(why_not_editable, self.plan.writes))

    def _pool_for(self, config: Config) -> Object:
        if config.pool not in self.after.pools:
            if config.pool != self.gpu_pool:
                known = ", ".join(sorted(self.before.pools))
                raise GpuFleetError(
                    f"There is no pool {config.pool} for {config.name}; the cluster has {known}. "
                    "To have it created as the GPU pool, give it as gpu_pool."
                )
            self.after.pools[config.pool] = gpu_pool.new_pool(config.pool)
        return self.after.pools[config.pool]

    def _rendered_of(self, pool: Object) -> Object | None:
        """A pool that has rendered nothing yet starts from what the workers have."""
        return self.before.rendered.get(target_of(pool) or target_of(self.before.pools.get(WORKER, {})))

    def plan_moves(self, also_needed_on: Collection[str]) -> None:
        missing = [name for name in self.options.nodes if name not in self.before.nodes]
        aimed_at = {config.pool for config in self.present}
        self.plan.future_nodes = missing if WORKER in aimed_at and self.plan.writes else []
        custom = aimed_at - {MASTER, WORKER}
        if len(custom) == 1 or self.gpu_pool in custom:
            pool = self.after.pools[self.gpu_pool if self.gpu_pool in custom else custom.pop()]
            moves = gpu_pool.plan_moves(
                pool, self.after.pools.values(), self.before.nodes, self.options, also_needed_on, self.before.dra
            )
            self.plan.labels = moves.labels
            self.plan.future_nodes = missing
            self.plan.refusals += moves.refusals
            if name_of(pool) not in self.before.pools:
                self.plan.refusals += gpu_pool.creation_refusals(
                    name_of(pool), self.after.pools.values(), self.before.nodes, self.options, self.before.dra
                )
            self.plan.warnings += moves.left_out
            self.after.nodes |= {n: gpu_pool.with_labels(self.before.nodes[n], new) for n, new in moves.labels.items()}

    def plan_pools(self) -> None:
        members = pools.members_by_pool(self.after.nodes.values(), self.after.pools.values())
        for name, pool in self.after.pools.items():
            old, new = self._concerned(self.before, pool), self._concerned(self.after, pool)
            remembered = pools.sources(pool, "spec") | pools.sources(pool, "status") | paused_by_us_for(pool)
            if old or new or remembered.intersection(self.names):
                self.plan.pools.append(self._plan_pool(pool, members[name], old, new))
            elif paused_by_us_for(pool):
                configs = listing(sorted(paused_by_us_for(pool)))
                self.plan.warnings.append(
                    f"The pool {name} is still paused for a rollout of {configs}. Run that again."
                )
        for planned in self.plan.active:
            self.plan.refusals += self._refusals_of(planned, members[planned.name])
        self.plan.refusals += self._unreached()

    def _concerned(self, state: State, pool: Object) -> dict[str, Object]:
        return {name_of(config): config for config in state.configs_of(pool) if name_of(config) in self.names}

    def _plan_pool(
        self, pool: Object, members: list[Object], old: dict[str, Object], new: dict[str, Object]
    ) -> PoolPlan:
        goal, future = self._outcome(pool, old, new)
        currents = {name_of(node): note(node, "currentConfig") or self._boot_config(node) for node in members}
        rendered = {name: self.before.rendered.get(name) for name in currents.values()}
        action = {name: disruption(Content.of(config), future, self.before) for name, config in rendered.items()}
        writes = sum(write.name in old or write.name in new for write in self.plan.writes)
        joining = [name for name in currents if name in self.plan.labels]
        # Once a config is deleted, only the pool's status still shows that nodes have it.
        is_behind = not all(map(goal.is_in, rendered.values())) or goal.former_sources & pools.sources(pool, "status")
        has_work = bool(writes or joining or is_behind or not goal.is_named_by(pool) or paused_by_us_for(pool))
        actions = {name: action[config] if has_work else NONE for name, config in currents.items()}
        return PoolPlan(pool, goal, actions, joining, name_of(pool) not in self.before.pools, writes, has_work)

    def _outcome(self, pool: Object, old: dict[str, Object], new: dict[str, Object]) -> tuple[Goal, Content]:
        """Predicts the pool's next rendered config from the current one, merging only what this change touches."""
        selected, concerned = self.after.configs_of(pool), [*old.values(), *new.values()]
        winner = config_by_path(selected, self.before.version)
        self._check_overrides(pool, new, winner)
        entries = {path: entries_of(winner.get(path)).get(path) for config in concerned for path in entries_of(config)}
        files = {path: read_entry(entry) for path, entry in entries.items()}
        words = frozenset(word for config in concerned for word in kernel_arguments(config))
        arguments = [word for c in in_merge_order(selected, self.before.version) for word in kernel_arguments(c)]
        expected = [word for word in arguments if word in words]
        goal = Goal(frozenset(new), frozenset(self.names) - new.keys(), files, words, expected)

        base = Content.of(self._rendered_of(pool))
        if not target_of(pool):
            workers = self.before.configs_of(self.before.pools.get(WORKER, {}))
            entries |= {path: entries_of(config)[path] for path, config in winner.items() if config not in workers}
        elif [word for word in base.kernel_arguments if word in words] == expected:
            arguments = base.kernel_arguments
        return goal, Content({**base.entries, **entries}, arguments, base.rest)

    def _boot_config(self, node: Object) -> str:
        """For a node so new that its daemon has not yet said what it runs."""
        role = MASTER if pools.pools_selecting(node, self.before.pools.values()) == [MASTER] else WORKER
        return target_of(self.before.pools.get(role, {}))

    def _check_overrides(self, pool: Object, selected: Collection[str], winner: Mapping[str, Object]) -> None:
        for config in (config for config in self.present if config.name in selected):
            for file in config.files:
                if read_entry(entries_of(winner[file.path])[file.path]) != file:
                    other = name_of(winner[file.path])
                    told = f"In the pool {name_of(pool)}, {other} overrides {file.path} of {config.name}."
                    if config.pool == name_of(pool):
                        self.plan.refusals.append(f"{told} Take a name that sorts after it, or remove that config.")
                    else:
                        self.plan.warnings.append(told)

    def _refusals_of(self, planned: PoolPlan, members: list[Object]) -> Iterator[str]:
        name, problems = planned.name, {}
        if planned.stays_paused:
            problems["paused"] = (
                f"The pool {name} is paused, so the change would wait there and reboot its nodes whenever someone "
                "resumes it. Have whoever paused it resume it"
            )
        conditions = filter(None, (true_condition(planned.pool, kind) for kind in ("RenderDegraded", "NodeDegraded")))
        said = [f"{name_of(node)}: {note(node, 'reason')}" for node in members if pools.is_degraded(node)]
        said = said or [condition.get("message", "") for condition in conditions]
        if said or true_condition(planned.pool, "Degraded"):
            problems["degraded"] = (
                f"The pool {name} is degraded ({listing(said)}). Repair it; see `oc describe mcp {name}`"
            )
        if waiting := pools.idle_unavailable(members):
            effect = "stalled" if len(waiting) >= planned.max_unavailable else "unable to finish"
            problems["stalled"] = (
                f"The pool {name} is {effect}: {listing(waiting)}, which counts against its maxUnavailable of "
                f"{planned.max_unavailable}, and the operator waits for such a node. Uncordon or repair it"
            )
        for kind, problem in problems.items():
            if kind not in self.options.allow:
                yield f"{problem}, or go on regardless with `allow: [{kind}]`."

    def _unreached(self) -> Iterator[str]:
        expects_nodes = any(name not in self.before.nodes for name in self.options.nodes)
        reached_by_any = {name for planned in self.plan.pools if planned.goal.sources for name in planned.actions}
        for config in self.present if "no_nodes" not in self.options.allow else ():
            reaches = any(planned.actions for planned in self.plan.pools if config.name in planned.goal.sources)
            if not reaches and not expects_nodes and not self.plan.refusals:
                only_masters = all(
                    pools.pools_selecting(n, self.before.pools.values()) == [MASTER] for n in self.before.nodes.values()
                )
                advice = (
                    "On this single-node or compact cluster every node is in the pool master; aim at that"
                    if only_masters
                    else "Name the nodes that shall join it"
                )
                yield (
                    f"{config.name} would reach no node: the pool {config.pool} has none. "
                    f"{advice}, or write it regardless with `allow: [no_nodes]`."
                )
        for name in self.options.nodes if self.present and not self.plan.refusals else ():
            if name in self.before.nodes and name not in reached_by_any:
                homes = " and ".join(pools.pools_selecting(self.after.nodes[name], self.after.pools.values())) or "none"
                yield f"{name} would not get {listing([c.name for c in self.present])}: its pool is {homes}."


def make_plan(state: State, configs: Sequence[Config], options: Options, also_needed_on: Collection[str] = ()) -> Plan:
    if not state.pools:
        raise GpuFleetError(
            "The cluster has no MachineConfigPool. With a hosted control plane, configs belong in the NodePool."
        )
    planner = _Planner(state, configs, options)
    planner.plan_writes()
    planner.plan_moves(also_needed_on)
    planner.plan_pools()
    return planner.plan
