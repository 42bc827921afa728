"""Variables that look like a slip for one of ours, which Ansible would ignore in silence."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..inventory import VARIABLES as NODE_VARIABLES
from .variables import VARIABLES

SURVEY_VARIABLES = [
    *(
        name.replace("gpu_", "survey_", 1)
        for name in NODE_VARIABLES
        if name.split("_")[2] not in ("gpus", "vendor", "model")
    ),
    *(f"survey_node_{name}" for name in ("fqdn", "gpu_model", "gpu_count", "gpu_addresses")),
]
# Each of our names, with the prefix that it shares with its siblings.
PREFIXES = {
    **{name: variable.role for name, variable in VARIABLES.items()},
    **dict.fromkeys(NODE_VARIABLES, "gpu_node"),
    **dict.fromkeys(SURVEY_VARIABLES, "survey_node"),
}
SYNONYMS = {"ram": "memory", "mem": "memory", "cores": "cpus", "strategy": "mode", "type": "mode"}
UNITS = {"mb", "mib", "gb", "gib", "size", "sec", "secs", "seconds", "minutes"}


def _is_typo(typed: str, word: str, shortest: int) -> bool:
    """One letter added, dropped, changed or swapped, or the end of a long word left off."""
    if max(len(typed), len(word)) < shortest:
        return False
    start = next((at for at, (a, b) in enumerate(zip(typed, word)) if a != b), min(len(typed), len(word)))
    a, b = typed[start:], word[start:]
    is_swap = a[:2] == b[1::-1] and a[2:] == b[2:]
    return a[1:] in (b, b[1:]) or a == b[1:] or is_swap or (not a and len(typed) >= 6)


def _is_misspelt(words: list[str], ours: list[str]) -> bool:
    if "".join(words) == "".join(ours) or sorted(words) == sorted(ours):
        return True
    differing = [at for at, (typed, word) in enumerate(zip(words, ours)) if typed != word]
    if len(words) != len(ours) or len(differing) != 1:
        return False
    # A short first word is another subject, as in nfs_version or cpu_node_name.
    return _is_typo(words[differing[0]], ours[differing[0]], 3 if differing[0] else 4)


def _is_incomplete(words: list[str], ours: list[str], prefix: list[str]) -> bool:
    """It has our prefix, and lacks one word or has another unit or a synonym."""
    stem = [SYNONYMS.get(word, word) for word in (words[:-1] if words[-1] in UNITS else words)]
    if stem[: len(prefix)] != prefix or len(stem) == len(prefix):
        return False
    return stem == ours or any(stem == ours[:at] + ours[at + 1 :] for at in range(len(prefix), len(ours)))


@functools.cache
def _meant_by_name(name: str) -> list[str]:
    words = re.split("[-_]+", name.lower())
    return [ours for ours in PREFIXES if _is_misspelt(words, ours.split("_"))] or [
        ours for ours, prefix in PREFIXES.items() if _is_incomplete(words, ours.split("_"), prefix.split("_"))
    ]


def _meant_by_value(name: str, value: Any) -> list[str]:
    """A role's bare name is common among a site's own variables, so it counts only with a value that fits."""
    if isinstance(value, Mapping):
        flat = (f"{name}_{key}" for key in value)
        return [ours for own in flat for ours in ([own] if own in PREFIXES else _meant_by_name(own))]
    if f"{name}_mode" in PREFIXES and isinstance(value, (str, bool)):
        return [f"{name}_mode"]
    return [f"{name}_provider"] if f"{name}_provider" in PREFIXES and isinstance(value, str) else []


def near_misses(variables: Mapping[str, Any]) -> Iterator[str]:
    """`variables` are one host's, before templating. One that a variable of ours refers to is the site's own."""
    bare_names = set(PREFIXES.values())
    # The inventory plugin gpu_nodes describes a node with gpu_sharing.
    bare_names -= {"gpu_sharing"} if "cluster_gpu_nodes" in variables.get("group_names", ()) else set()
    for name in variables:
        if name in PREFIXES or name.startswith(("_", "ansible_")):
            continue
        meant = _meant_by_value(name, variables[name]) if name in bare_names else _meant_by_name(name)
        use = re.compile(rf"{{[{{%].*\b{re.escape(name)}\b") if meant else None
        if use and not any(use.search(repr(variables[ours])) for ours in PREFIXES if ours in variables):
            yield f"{name} is not read by anything; did you mean {' or '.join(meant)}?"
