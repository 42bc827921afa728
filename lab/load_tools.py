"""Stand-ins for `dcgmi diag` and AMD's test runner, after their sources. Run as a program, it needs no other module.

`dcgmi` prints the JSON of DCGM 4, or of 3.3 for an image with such a tag. As the real one it refuses cards of two
models, fails a link at x8, and skips the tests of a model that it does not know, here any RTX. `PROBLEMS` has what can
be planted on a card, besides `load-slow` and `load-slow-link`, which lower only its figures, and `load-crashes`.

The runner has only some recipes for a model, needs a service account while it sees Kubernetes, prints no results, and
saves them compressed. Conditions: `load-slow`, `load-weak`, `load-crashes`.
"""

from __future__ import annotations

import argparse
import gzip
import json
import os
import sys
from pathlib import Path
from typing import Any

Card = dict[str, Any]  # name, serial, kfd_id, conditions
# The test, the error's id, category and severity, and its message.
PROBLEMS = {
    "load-bad-memory": ("diagnostic", 52, 10, 2, "Found 12 faulty memory elements on GPU {}"),
    "load-hot": ("targeted_stress", 40, 9, 1, "There were thermal violations totaling 9.5 seconds for GPU {}"),
    "load-no-memory": ("memory", 56, 8, 4, "Couldn't allocate at least 75.0% of GPU memory on GPU {}"),
    "load-xid": ("memory", 101, 10, 1, "Detected XID 109 for GPU {}"),
    "no-persistence": ("software", 29, 8, 5, "Persistence mode for GPU {} is disabled."),
    "sram-threshold": ("software", 118, 10, 2, "SRAM Threshold Count exceeded on GPU {}: 1"),
    "x8": ("pcie", 46, 13, 5, "GPU {} is running at PCI link width 8X, which is below the minimum of 16"),
}
# Each with its category and the first level that has it.
TESTS = {
    "software": ("Deployment", 1),
    "memory": ("Hardware", 2),
    "diagnostic": ("Hardware", 3),
    "pcie": ("Integration", 2),
    "targeted_stress": ("Stress", 3),
}
RECIPES = {"MI210": ("gst_single", "babel", "iet_single"), "MI300X": ("gst_single", "babel", "iet_stress")}
NVVS_ERROR, ISOLATE_ERROR = 226, 205


def _figure(card: Card, usual: float, *slowed_by: str) -> float:
    """Sound cards differ by up to 6%."""
    spread = 0.97 + int(card["serial"]) % 61 / 1000
    return usual * spread * (0.7 if set(slowed_by) & set(card["conditions"]) else 1)


def _result(test: str, gpu: int, card: Card) -> dict[str, Any]:
    if test != "software" and "RTX" in card["name"]:
        return {"status": "Skip"}
    planted = [PROBLEMS[name] for name in card["conditions"] if PROBLEMS.get(name, [""])[0] == test]
    warnings = [
        {"warning": text.format(gpu), "error_id": code, "error_category": category, "error_severity": severity}
        for _, code, category, severity, text in planted
    ]
    gflops, bandwidth = _figure(card, 41000, "load-slow"), _figure(card, 25, "load-slow-link", "x8")
    info = {
        "diagnostic": [f"GPU {gpu} calculated at approximately {gflops:.2f} gigaflops during this test"],
        "pcie": [f"{way} bandwidth:\t\t{bandwidth:.2f} GB/s" for way in ("GPU to Host", "Host to GPU")],
    }
    result = {"status": "Fail" if warnings else "Pass", "warnings": warnings, "info": info.get(test)}
    return {key: value for key, value in result.items() if value}


def _test_of_dcgm_4(name: str, results: dict[int, dict[str, Any]]) -> dict[str, Any]:
    warnings = [warning for result in results.values() for warning in result.get("warnings", ())]
    summary = {"status": "Fail", "warnings": warnings} if warnings else {"status": results[min(results)]["status"]}
    entities = [{"entity_group": "GPU", "entity_group_id": 1, "entity_id": gpu, **own} for gpu, own in results.items()]
    return {"name": name, "results": entities, "test_summary": summary}


def _test_of_dcgm_3(name: str, results: dict[int, dict[str, Any]]) -> dict[str, Any]:
    if name != "software":
        joined = {gpu: {"info": ", ".join(own["info"])} for gpu, own in results.items() if "info" in own}
        return {"name": name, "results": [{"gpu_id": str(g), **own, **joined.get(g, {})} for g, own in results.items()]}
    shared: dict[str, Any] = {"status": "Pass"}
    for gpu, warning in ((gpu, warning) for gpu, own in results.items() for warning in own.get("warnings", ())):
        renamed = {"warnings" if key == "warning" else key: value for key, value in warning.items()}
        shared = {"status": "Fail", "gpu_id": gpu, "warnings": [*shared.get("warnings", ()), renamed]}
    return {"name": "Deployment checks", "results": [shared]}


def dcgmi(cards: list[Card], image: str, arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("dcgmi")
    parser.add_argument("command", choices=["diag"])
    parser.add_argument("-r", type=int, choices=range(1, 5), required=True)
    parser.add_argument("-i", default=",".join(map(str, range(len(cards)))))
    parser.add_argument("-j", action="store_true", required=True)
    given, is_old = parser.parse_args(arguments), ":3." in image
    own = {int(gpu): cards[int(gpu)] for gpu in given.i.split(",")}
    title, error = "DCGM GPU Diagnostic" if is_old else "DCGM Diagnostic", ""
    if len({card["name"] for card in own.values()}) > 1:
        error = "Error: Diagnostic can only be performed on a homogeneous group of GPUs."
    elif any("load-crashes" in card["conditions"] for card in own.values()):
        error = f"Error: Unable to complete diagnostic for entities {given.i}. Return: (-30) : NVVS returned an error"
    if error:
        print(json.dumps({title: {"runtime_error": error}}, indent="\t"))
        return NVVS_ERROR
    categories: dict[str, list[Any]] = {}
    severities = set()
    for name, (category, level) in TESTS.items():
        if level <= given.r:
            results = {gpu: _result(name, gpu, card) for gpu, card in own.items()}
            severities |= {each["error_severity"] for one in results.values() for each in one.get("warnings", ())}
            categories.setdefault(category, []).append((_test_of_dcgm_3 if is_old else _test_of_dcgm_4)(name, results))
    listed = [{"category": category, "tests": tests} for category, tests in categories.items()]
    print(json.dumps({title: {"test_categories": listed}}, indent="\t"))
    return ISOLATE_ERROR if 2 in severities else NVVS_ERROR if severities else 0


def amd_test_runner(cards: list[Card], _image: str, arguments: list[str]) -> int:
    if os.environ.get("KUBERNETES_SERVICE_HOST"):
        print("test-runner failed to create k8s client: no service account token")
        return 1
    if os.environ.get("TEST_TRIGGER") != "MANUAL":
        print("Failed to find /var/lib/amd-metrics-exporter/amdgpu_device_metrics_exporter_grpc.socket")
        return 1
    config = json.loads(Path(arguments[arguments.index("-test-runner-cfg-path") + 1]).read_text())
    triggers = config["TestConfig"]["GPU_HEALTH_CHECK"]["TestLocationTrigger"]["global"]["TestParameters"]
    recipe = triggers["MANUAL"]["TestCases"][0]["Recipe"]
    if recipe not in next((own for model, own in RECIPES.items() if model in cards[0]["name"]), ()):
        print(f"Trigger MANUAL cannot find corresponding test config file {recipe}.conf")
        return 1
    if any("load-crashes" in card["conditions"] for card in cards):
        print(f"test-runner cmd {recipe} [iteration=1, pid=41] exited with error: signal: aborted")
        return 1
    results = []
    for index, card in enumerate(cards):
        gflops = _figure(card, 100000 if "load-weak" in card["conditions"] else 160000, "load-slow", "load-weak")
        own = {"target": "100000", "gflops": f"{gflops:.0f}", "pass": str(gflops >= 100000).lower()}
        ids = {"gpu_id": str(card["kfd_id"]), "gpu_index": str(index)}
        results.append(ids | (own if recipe == "gst_single" else {"pass": "true"}))
    text = json.dumps({"version": "1.0", recipe.partition("_")[0]: {f"{recipe}-action": results}}) + "\n}"
    file = Path(os.environ["LOG_MOUNT_DIR"], f"2026-01-01T00-00-00.000000Z_MANUAL_{recipe}_result.gz")
    file.write_bytes(gzip.compress(text.encode()))
    print(f"test-runner Trigger: MANUAL Test: {recipe} completed. Result: [0xc000414140]")
    return int(any(result["pass"] != "true" for result in results))


if __name__ == "__main__":
    tool, state = {"dcgmi": dcgmi, "amd-test-runner": amd_test_runner}[sys.argv[1]], Path(sys.argv[2])
    given_cards, given_image = json.loads(state.read_text())
    sys.exit(tool(given_cards, given_image, sys.argv[3:]))
