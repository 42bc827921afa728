"""The roles and playbooks against the tables of stages and providers."""

import re

import pytest
import yaml

from lab.paths import CHECKOUT
from plugins.plugin_utils.card_sources import SYSTEMS
from plugins.plugin_utils.providers import MACHINE_PROVIDERS, PROVIDERS, providers_of
from plugins.plugin_utils.settings.variables import NODE, VARIABLES
from plugins.plugin_utils.stages.inputs import INPUTS
from plugins.plugin_utils.stages.step import BY_PROVIDER
from plugins.plugin_utils.stages.table import SEQUENCES, STAGES
from tests.support.tasks import maps_in, words_in

ROLES = CHECKOUT / "roles"
STEPS = [step for sequence in SEQUENCES.values() for step in sequence.steps]
FILES = sorted([*ROLES.glob("*/tasks/**/*.yml"), *ROLES.glob("*/vars/*.yml"), *CHECKOUT.glob("playbooks/**/*.yml")])
IN_EVERY_STAGE = {
    "nodes",
    "names",
    "settings",
    "goal",
    "predicts",
    "quiet",
    "server",
    "cluster",
    "left_out",
    "consent",
    "united",
}


def files_of(step):
    names = [f"providers/{name}" for name in providers_of(step.stage)] if step.tasks == BY_PROVIDER else [step.tasks]
    return [ROLES / (step.role or step.stage) / f"tasks/{name}.yml" for name in names]


def tasks_in(file):
    """With those of the files that it imports or includes."""
    folder, tasks = next(parent for parent in file.parents if parent.name == "tasks"), yaml.safe_load(file.read_text())
    names = [entry[key] for entry in maps_in(tasks) for key in entry if key.endswith(("import_tasks", "include_tasks"))]
    return [*tasks, *(task for name in names for task in tasks_in(folder / name))]


def test_each_provider_has_one_file_and_each_file_a_row():
    rows = {ROLES / f"{provider.stage}/tasks/providers/{provider.name}.yml" for provider in PROVIDERS}
    assert set(ROLES.glob("*/tasks/providers/*")) == rows
    assert [p.name for p in PROVIDERS for name in p.needs if f"{p.stage}_{name}" not in VARIABLES] == []


def test_the_survey_offers_every_provider_of_machines():
    assert f"choices: [{', '.join(MACHINE_PROVIDERS)}]" in (ROLES / "awx/vars/main/surveys.yml").read_text()


def test_each_stage_has_steps_and_each_step_its_file_and_its_inputs():
    assert {step.stage for step in STEPS} == set(STAGES)
    assert {name for step in STEPS for name in step.inputs} == set(INPUTS)
    given = {}
    for step in STEPS:
        for file in files_of(step):
            given.setdefault(file, set(IN_EVERY_STAGE)).update(step.inputs)
    for file, names in given.items():
        assert set(re.findall(r"gpufleet_stage\.(\w+)", str(tasks_in(file)))) <= names, file


def test_playbooks_and_entry_points_ask_for_what_the_table_has():
    asked = [
        entry
        for file in FILES
        for entry in maps_in(yaml.safe_load(file.read_text()))
        if any(str(key).startswith("stages_") for key in entry)
    ]
    assert {entry.get("stages_sequence", "site") for entry in asked} == set(SEQUENCES)
    for entry in asked:
        steps = SEQUENCES[entry.get("stages_sequence", "site")].steps
        assert set(entry.get("stages_entries", ())) <= {step.entry or step.stage for step in steps}, entry


def test_the_manual_lists_the_stages_of_site_yml_in_their_order():
    rows = re.findall(r"^\| \[(`.*?`)\]", (CHECKOUT / "docs/adding-a-node.md").read_text(), re.M)
    in_order = dict.fromkeys(step.stage for step in SEQUENCES["site"].steps if step.stage != "diagnosis")
    assert re.findall(r"\w+", " ".join(rows)) == list(in_order)


@pytest.mark.parametrize("provider", PROVIDERS, ids=lambda provider: f"{provider.stage}/{provider.name}")
def test_a_providers_tasks_run_for_each_caller(provider):
    file = ROLES / f"{provider.stage}/tasks/providers/{provider.name}.yml"
    tasks = yaml.safe_load(file.read_text())
    tasks = tasks_in(file)[1:] if "ansible.builtin.import_tasks" in tasks[0] else tasks
    assert {task.get("run_once") for task in tasks} == {False}


@pytest.mark.parametrize("name", SYSTEMS)
def test_discover_can_include_the_file_of_a_provider_with_hosts_of_its_own(name):
    tasks = yaml.safe_load((ROLES / f"passthrough_vm/tasks/providers/{name}.yml").read_text())
    module = f"gpufleet.openshift.{MACHINE_PROVIDERS[name].module}"
    # A task's module_defaults also has the module as a key, and no name.
    calls = [task for task in maps_in(tasks) if module in task and "name" in task]
    assert [task.get("register") for task in calls] == ["__passthrough_vm_result"]
    given = yaml.safe_load((ROLES / "passthrough_vm/vars/main.yml").read_text())["__passthrough_vm_no_nodes"]
    assert set(re.findall(r"gpufleet_stage\.(\w+)", str(tasks))) <= set(given)


def test_no_step_that_runs_once_reads_a_node_variable_itself():
    names, read = {variable.name for variable in VARIABLES.values() if variable.scope == NODE}, set()
    for file in {file for step in STEPS if step.tasks != BY_PROVIDER for file in files_of(step)}:
        own = file.parents[1] / "vars/main.yml"
        read |= words_in(tasks_in(file), yaml.safe_load(own.read_text()) if own.exists() else {})
    assert "nfd_channel" in read and sorted(read & names) == []


@pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(CHECKOUT)))
def test_run_once_is_never_a_template_and_private_variables_stay_in_their_role(file):
    text, roles = file.read_text(), [folder.name for folder in ROLES.iterdir()]
    assert {type(entry["run_once"]) for entry in maps_in(yaml.safe_load(text)) if "run_once" in entry} <= {bool}
    owners = set(re.findall(rf"(?<![\w.])__({'|'.join(roles)})_", text))
    assert owners <= {file.relative_to(CHECKOUT).parts[1]}
