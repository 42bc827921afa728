from plugins.filter.run_summary import run_summary
from plugins.filter.table import table

NODES = [{"host": name.upper(), "name": name, "ip": f"192.0.2.{n}"} for n, name in enumerate("abcd", start=1)]


def results(**ok):
    return [{"name": name, "ok": value} for name, value in ok.items()]


def test_each_node_shows_how_far_it_came():
    proof = {"name": "a", "ok": True, "result": "passed", "cards": 2, "product": "Tesla-T4", "driver": "580.1"}
    stages = {"node_join": results(a=True, b=False, c=True), "nfd": results(a=True, c=True), "smoke_test": [proof]}
    assert table(run_summary(NODES, stages, ["A"]), ["node", "gpus", "driver", "result"]) == [
        "NODE  GPUS          DRIVER  RESULT",
        "a     2 x Tesla-T4  580.1   CUDA passed",
        "b     -             -       FAILED at node_join",
        "c     -             -       FAILED after nfd",
        "d     -             -       FAILED early",
    ]


def test_a_node_that_was_not_tested_is_not_called_passed():
    stages = {"smoke_test": [{"name": "a", "ok": True, "result": "busy"}]}
    assert [row["result"] for row in run_summary(NODES[:2], stages, ["A", "B"])] == [
        "busy, not tested",
        "done, not tested",
    ]
