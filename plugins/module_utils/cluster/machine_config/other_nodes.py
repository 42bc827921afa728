"""Refuses a rollout that would drain or reboot nodes which the run does not name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ...consent import left_out_refusal
from ...wording import listing
from .disruption import NONE
from .pausing import paused_by_us_for
from .plan import PoolPlan
from .request import Options


def _disrupted(pool: PoolPlan) -> list[str]:
    """A rollout that is already under way does not count, since this run did not start it."""
    starts_rollout = pool.writes or pool.is_new or paused_by_us_for(pool.pool)
    return [
        name for name, action in pool.actions.items() if action != NONE and (starts_rollout or name in pool.joining)
    ]


def other_node_refusals(pools: Iterable[PoolPlan], options: Options) -> Iterator[str]:
    for pool in pools:
        disrupted, change = _disrupted(pool), f"This changes the config of the pool {pool.name}, and reboots its nodes."
        others = options.consent.lacking(set(disrupted) - set(options.nodes)) if options.spare_other_nodes else []
        if refusal := left_out_refusal(disrupted, options.left_out_nodes, change):
            yield refusal
        elif others:
            yield (
                f"{change} That reaches {listing(others)}, which this change is not for. Add those to it, use another "
                f"pool, or consent for them with {options.consent_name}."
            )
