"""A run of the stages without Ansible: the test gives each module's result."""

from plugins.plugin_utils.inventory import read_node
from plugins.plugin_utils.report.document import document
from plugins.plugin_utils.settings.variables import NODE, VARIABLES
from plugins.plugin_utils.stages.call import Call
from plugins.plugin_utils.stages.outcome import records_of
from plugins.plugin_utils.stages.providing import serve
from plugins.plugin_utils.stages.records import PHASES, Description
from plugins.plugin_utils.stages.run import Run
from plugins.plugin_utils.stages.schedule import Tags, failure_of, items_of, select_steps
from plugins.plugin_utils.stages.table import SEQUENCES
from plugins.plugin_utils.stages.translations.choosing import outcome_of

A, B = HOSTS = ["a.example.com", "b.example.com"]


def node(host, **typed):
    own = {
        "gpu_node_ip": f"192.0.2.{HOSTS.index(host) + 1}",
        "gpu_node_hypervisor": "kvm",
        "gpu_node_gpus": {"model": "T4"},
    }
    typed = own | {"dns_records_host": "ns", "dhcp_reservations_host": "ns"} | typed
    settings = {}
    for variable in (variable for variable in VARIABLES.values() if variable.scope == NODE):
        settings.setdefault(variable.role, {})[variable.short_name] = variable.read(typed.get(variable.name))
    return read_node(host, typed, ["kvm"]).as_data() | {"settings": settings, "served": {}}


def outcomes(**by_letter):
    return {
        "nodes": [{"name": f"{name}.example.com", "ok": not said, "reason": said} for name, said in by_letter.items()]
    }


class Stages:
    def __init__(self, sequence="site", nodes=None, only=("all",), skipped=(), predicts=False):
        looks = bool(SEQUENCES[sequence].named_by) or not predicts
        steps = select_steps(SEQUENCES[sequence], (), Tags(only, skipped), looks, True, False)
        nodes = nodes or list(map(node, HOSTS))
        for stage in ("dns_records", "dhcp_reservations", "passthrough_vm", "bare_metal"):
            assert list(serve(nodes, stage, lambda host, role: None)) == []
        self.description = Description(sequence, 0, 0, steps, predicts, nodes=nodes, play_hosts=HOSTS, batch=HOSTS)
        self.records, self.alive = [], list(HOSTS)

    @property
    def run(self):
        return Run(self.description, self.records, self.alive)

    def steps(self, phase):
        return [f"{item['role']}/{item['tasks']}" for item in items_of(self.run, phase)]

    def call(self, phase, step, goal=None):
        items = items_of(self.run, phase)
        item = next(own for own in items if step == f"{own['role']}/{own['tasks']}" and goal in (None, own["goal"]))
        return Call(self.run, {"gpufleet_step": item, "inventory_hostname": self.alive[0]}, str)

    def give(self, phase, step, result, module="", goal=None):
        call = self.call(phase, step, goal)
        self.records += records_of(call, outcome_of(call, module, result), call.item["predicts"])

    def failures(self):
        return [failure_of(self.run, host) for host in HOSTS]

    def report(self, gpus=None, pauses=None):
        return document(SEQUENCES[self.description.sequence].kind, self.run, gpus, pauses)

    def results(self):
        return [row["result"] for row in self.report()["nodes"]]


PREFLIGHT, LOOK, RUN, DIAGNOSIS = PHASES
