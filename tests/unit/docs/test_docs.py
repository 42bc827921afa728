"""The manual against the product: its examples, names and links."""

import importlib
import importlib.util
import itertools
import re
import shlex

import pytest
import yaml

from lab.paths import CHECKOUT
from plugins.module_utils.insight.diagnosis.diagnose import RULES
from plugins.plugin_utils import inventory
from tests.support.recipes import resolved, write
from tests.support.tasks import maps_in

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md")), *sorted(CHECKOUT.glob("roles/*/README.md"))]
ROLES = sorted(folder.name for folder in (CHECKOUT / "roles").iterdir())
SOURCES = "".join(file.read_text() for part in ("roles", "playbooks") for file in (CHECKOUT / part).rglob("*.yml"))
PLUGINS = {file.stem: file for file in CHECKOUT.glob("plugins/*/*.py") if file.parent.name != "action"}
VARIABLE = re.compile(rf"(?<![\w/.])(?:{'|'.join(ROLES)}|gpu_node|survey_node)_[a-z0-9_]*[a-z0-9](?![\w*/.])")


def blocks(language):
    return [
        pytest.param(text, id=f"{page.relative_to(CHECKOUT)}:{number}")
        for page in PAGES
        for number, text in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S))
    ]


def options_of(module):
    """Its own, and those of the fragments that it extends."""
    pages = [yaml.safe_load(importlib.import_module(f"plugins.modules.{module}").DOCUMENTATION)]
    for fragment in pages[0].get("extends_documentation_fragment", ()):
        file, _, part = fragment.removeprefix("gpufleet.openshift.").partition(".")
        parts = importlib.import_module(f"plugins.doc_fragments.{file}").ModuleDocFragment
        pages.append(yaml.safe_load(getattr(parts, part.upper() or "DOCUMENTATION")))
    return {name for page in pages for name in page.get("options", ())}


def assert_tasks_fit_their_modules(data):
    for key, arguments in (pair for entry in maps_in(data) for pair in entry.items()):
        if str(key).startswith("gpufleet.openshift."):
            assert set(arguments or ()) - options_of(key.rpartition(".")[2]) == set(), key


def test_an_option_of_a_fragment_fits_only_the_modules_that_extend_it():
    assert_tasks_fit_their_modules([{"gpufleet.openshift.drain_info": {"kubeconfig": "config"}}])
    with pytest.raises(AssertionError, match="kubeconfig"):
        assert_tasks_fit_their_modules([{"gpufleet.openshift.gpu_facts": {"kubeconfig": "config"}}])


@pytest.mark.parametrize("text", blocks("yaml"))
def test_a_yaml_example_is_one_that_the_product_reads(text, tmp_path):
    data = yaml.safe_load(text)
    assert_tasks_fit_their_modules(data)
    if isinstance(data, dict) and "criteria" in data:
        assert data["name"] in resolved(write(tmp_path, a=text.encode()), intent="inference").as_data()["recipes"]
    for host, own in (pair for entry in maps_in(data) for pair in entry.items()):
        if isinstance(own, dict) and {"gpu_node_ip", "gpu_node_gpus"} <= own.keys():
            inherited = next((entry["vars"] for entry in maps_in(data) if "vars" in entry), {})
            inventory.read_node(host, inherited | own, [own.get("gpu_node_hypervisor", "")])


@pytest.mark.parametrize("file", sorted(CHECKOUT.glob("plugins/modules/*.py")), ids=lambda file: file.stem)
def test_a_modules_examples_fit_its_options(file):
    examples = yaml.safe_load(getattr(importlib.import_module(f"plugins.modules.{file.stem}"), "EXAMPLES", ""))
    assert examples or file.stem.startswith("_"), "a public module needs examples"
    assert_tasks_fit_their_modules(examples or [])


@pytest.mark.parametrize("text", blocks("sh"))
def test_a_command_names_what_exists(text):
    for words in (shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines()):
        for before, word in itertools.pairwise(["", *words]):
            if word.startswith("gpufleet.openshift.") and words[0] == "ansible-playbook":
                assert (CHECKOUT / f"playbooks/{word.rpartition('.')[2]}.yml").exists()
            elif before == "make":
                assert f"\n{word}:" in (CHECKOUT / "Makefile").read_text()
            elif before == "--tags":
                assert set(word.split(",")) <= set(ROLES)
            elif before == "-m" and "." in word:
                assert importlib.util.find_spec(word)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_a_page_links_to_files_and_names_variables_that_exist(page):
    text = page.read_text()
    targets = [link.partition("#")[0] for link in re.findall(r"\]\(([^)]+)\)", text) if "://" not in link]
    assert [target for target in targets if not (page.parent / target).exists()] == []
    known = {*re.findall(r"\w+", SOURCES), *inventory.VARIABLES, *PLUGINS}
    assert sorted(set(VARIABLE.findall(text)) - known) == []


def test_each_page_is_in_the_readme_and_each_rule_in_the_manual():
    assert [page.name for page in CHECKOUT.glob("docs/*.md") if page.name not in PAGES[0].read_text()] == []
    assert [rule.id for rule in RULES if f"`{rule.id}`" not in (CHECKOUT / "docs/troubleshooting.md").read_text()] == []
