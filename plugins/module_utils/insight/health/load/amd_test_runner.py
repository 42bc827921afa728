"""Runs recipes of AMD's test runner on the cards that a pod was given, and reads the results that it saved."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..amd_smi import read_entries
from ..card import DEGRADED, NO_ACTION, Card, Finding, address_in
from ..probe import Output
from .dcgm import LIST, REMEDY
from .record import LEVELS, Reading

IMAGE = "docker.io/rocm/test-runner:v1.5.1"
# By a pattern for the model, the first that fits: the recipes that each level adds. A model has only some recipes.
RECIPES = {
    r"MI300A": ("iet_stress", "", ""),
    r"MI300X.HF": ("gst_single", "", "iet_stress"),
    r"MI350P": ("gst_single", "babel_single", "iet_stress"),
    r"MI3\d\dX": ("gst_single", "babel", "iet_stress"),
    r"MI[12]\d\d": ("gst_single", "babel", "iet_single"),
    r"": ("gst_single", "", "iet_single"),
}
RECIPE_SECONDS = 3600

# In a cluster the runner labels its Node and reports by an event. Without the variable it needs no rights.
_SCRIPT = """unset KUBERNETES_SERVICE_HOST; PATH=$PATH:/opt/rocm/bin:/
cards=$(amd-smi list --json) && echo "$cards"; finish list
run_recipe() {
  echo "$cards" | grep -qiE "$3" || return
  mkdir "$1" && echo "$2" >"$1/config.json"
  TEST_TRIGGER=MANUAL LOG_MOUNT_DIR=$PWD/$1 amd-test-runner -test-runner-cfg-path "$1/config.json" >"$1/log" 2>&1
  status=$?; tail -n 2 "$1/log"; (exit $status); finish "run $1"
  gzip -dc "$1"/*_result.gz; finish "result $1"
}
"""


def _recipes(level: str, cards: Sequence[Card]) -> list[str]:
    """The runner takes the recipes of the first card's model for all."""
    recipes = next(own for pattern, own in RECIPES.items() if re.search(pattern, cards[0].model or ""))
    return list(filter(None, recipes[: LEVELS.index(level) + 1]))


def _config(recipe: str) -> str:
    case = {"Recipe": recipe, "Iterations": 1, "TimeoutSeconds": RECIPE_SECONDS, "Arguments": "--parallel"}
    triggers = {"global": {"TestParameters": {"MANUAL": {"TestCases": [case]}}}}
    return json.dumps({"TestConfig": {"GPU_HEALTH_CHECK": {"TestLocationTrigger": triggers}}})


def script(level: str, cards: Sequence[Card]) -> str:
    addresses = "|".join(str(card.address) for card in cards)
    return _SCRIPT + "".join(f"run_recipe {own} '{_config(own)}' '{addresses}'\n" for own in _recipes(level, cards))


def _results_in(text: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each action's name with one result. The validation suite may close its JSON with braces to spare."""
    try:
        for module in json.JSONDecoder().raw_decode(text, text.index("{"))[0].values():
            for action, results in module.items() if isinstance(module, dict) else ():
                yield from ((action, result) for result in results if isinstance(result, dict))
    except (ValueError, TypeError):
        return


def _reading(outputs: Mapping[str, Output], recipes: Sequence[str], kfd_id: str) -> Reading | None:
    reading = Reading()
    for recipe in recipes:
        if f"result {recipe}" not in outputs:
            return reading if reading.findings else None
        every = list(_results_in(outputs[f"result {recipe}"].text))
        results = [(action, result) for action, result in every if str(result.get("gpu_id")) == kfd_id]
        judged = [(action, result) for action, result in results if result.get("pass")]
        for action, result in judged:
            if re.fullmatch(r"[0-9]+(\.[0-9]+)?", str(result.get("gflops"))):
                reading.figures[f"{action} GFLOPS"] = float(result["gflops"])
            if result["pass"] != "true":
                shown = "".join(f", {key} {result[key]}" for key in ("gflops", "target") if key in result)
                evidence = f"{action} missed its target{shown}"
                reading.findings.append(Finding(f"rvs-{recipe}", DEGRADED, NO_ACTION, evidence, REMEDY))
        ran = outputs.get(f"run {recipe}", Output())
        errors = [f"{action}: {result['err']}" for action, result in results if result.get("err")]
        # The runner also fails when it is out of time, and then the results so far may all be passes.
        was_cut_short = ran.status != 0 and not any(result.get("pass") == "false" for _, result in every)
        if not reading.obstacle and (errors or was_cut_short or not judged):
            reading.obstacle = next(iter(errors), f"{recipe} gave no full result: {ran.text.strip() or 'no output'}")
    return reading


def read(outputs: Mapping[str, Output], level: str, cards: Sequence[Card]) -> dict[str | None, Reading | None]:
    """By address, the cards that the pod had. None for one that got no result."""
    listed, recipes = read_entries(outputs.get(LIST, Output()).text)[0].values(), _recipes(level, cards)
    return {address_in(gpu.get("bdf")): _reading(outputs, recipes, str(gpu.get("kfd_id"))) for gpu in listed}
