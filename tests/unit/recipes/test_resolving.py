import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.stack.recipes.cluster_settings import nvidia_settings
from plugins.module_utils.stack.recipes.tuning import tuning_configs
from plugins.module_utils.stack.recipes.versions import satisfies
from plugins.plugin_utils.recipe_files import SHIPPED, read_documents
from tests.support.recipes import PROFILES, ranges, resolved, versions, write

H100, GB300 = "criteria: {accelerator: h100}\n", "criteria: {accelerator: gb300}\n"
NO_DRIVER = "cluster_policy: {driver: {enabled: false}}"
OURS = read_documents([])
BOMB = "description: &a0 [x, x]\ncluster_policy:\n" + "".join(f"  k{n}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))

MISTAKES = {
    "lower floor": (
        {"a": "base: gb300\nconstraints: {gpu_operator: '>= v25.3.0'}"},
        "a.yml",
        "gb300.yml",
        "v25.3.0",
        "25.10",
    ),
    "lower than a grandparent's": (
        {"a": "base: gb300", "b": "base: a\nconstraints: {gpu_operator: '>= 25'}"},
        "b.yml",
        "gb300.yml",
    ),
    "lower on one track": (
        {
            "a": "constraints: {openshift: '>= 4.18.9, < 4.19 || >= 4.19.5'}",
            "b": "base: a\nconstraints: {openshift: '>= 4.19.1'}",
        },
        "lowers the floor",
    ),
    "empty range": (
        {"a": GB300 + "constraints: {gpu_operator: '< 25'}"},
        "empty range",
        "a.yml",
        "gb300.yml",
        "< 25",
        ">= 25.10",
    ),
    "empty by itself": ({"a": "constraints: {openshift: '> 5, < 4'}"}, "a.yml", "empty range"),
    "copied intent": ({"a": "base: nvlink-training\ncriteria: {intent: inference}"}, "a.yml", "inference", "training"),
    "intent stated twice": ({"a": "tuning: {intent: training}"}, "tuning has no key intent"),
    "another base's card": ({"a": "base: gb200\n" + GB300}, "contradicts", "aliases"),
    "accelerator": ({"a": "criteria: {accelerator: gb3000}"}, "a.yml", "Did you mean gb300"),
    "board": ({"a": "criteria: {accelerator: H100-PCIe}"}, "Did you mean h100"),
    "alias": ({"a": H100 + "aliases: [h1000]"}, "h1000"),
    "intent": ({"a": "criteria: {intent: serving}"}, "not an intent"),
    "constraint": ({"a": "constraints: {gpu_operatr: '>= 1'}"}, "did you mean gpu_operator"),
    "base": ({"a": "base: gb300-tuning"}, "no base named gb300-tuning"),
    "cycle": ({"a": "base: b", "b": "base: a"}, "cycle", "a.yml", "b.yml"),
    "blank criterion": ({"a": "criteria:\n  accelerator:"}, "is blank"),
    "blank image": ({"a": "images: {smoke_test: ''}"}, "must be a map"),
    "AMD's version": ({"a": "device_config: {driver: {enable: false, version: 30.20.1}}"}, "Nothing reads"),
    "twin": ({"a": b"name: H100"}, "both named h100"),
    "gdrcopy": (
        {"a": "cluster_policy: {gdrcopy: {enabled: true}}", "b": GB300 + NO_DRIVER},
        "gdrcopy",
        "a.yml",
        "b.yml",
    ),
    "driver version": ({"a": "cluster_policy: {driver: {enabled: 'False', version: 580.95.05}}"}, "Nothing reads"),
    "class driver": ({"a": "driver: {version: 580.95.05}\n" + NO_DRIVER}, "Nothing reads driver.version"),
    "other vendor": ({"a": GB300 + "device_config: {driver: {enable: true}}"}, "other vendor"),
    "amd64 image": ({"a": "images: {smoke_test: {image: x, architectures: x86_64}}"}, "amd64 only", "wants arm64"),
    "undeclared image": ({"a": "images: {smoke_test: {image: x}}"}, "architectures must list"),
    "memory in GB": ({"a": "constraints: {gpu_memory_mib: '>= 288'}"}, "MiB"),
    "memory with a unit": ({"a": "constraints: {gpu_memory_mib: '>= 2880Gi'}"}, "MiB"),
    "nominal memory": ({"a": "constraints: {gpu_memory_mib: '>= 294912'}"}, "284208 MiB"),
    "pin under a floor": ({"a": "driver: {version: 570.1.1}\nconstraints: {driver: '>= 580'}"}, "pins the driver"),
    "peers": (
        {"a": "cluster_policy: {mig: {strategy: none}}", "b": "cluster_policy: {mig: {strategy: mixed}}"},
        "equally",
    ),
    "key twice": ({"a": "criteria: {}\nCriteria: {}"}, "line 3", "twice"),
    "unquoted >=": ({"a": "constraints:\n  openshift: >= 4.18"}, "needs quotes"),
    "unquoted !=": ({"a": "constraints:\n  openshift: != 4.18"}, "quotes"),
    "two lines in a sysctl": ({"a": 'tuning: {sysctls: {vm.a: "1\\nvm.b = 2"}}'}, "one line"),
    "bomb": ({"a": BOMB}, "more than"),
    "depth": ({"a": "description: " + "[" * 900}, "a.yml"),
    "size": ({"a": "#" * 300_000}, "larger than"),
    "empty": ({"a": b""}, "one recipe"),
    "Latin-1": ({"a": b"name: caf\xe9 x"}, "UTF-8"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_each_mistake_is_refused_with_its_cause(tmp_path, mistake):
    files, *words = MISTAKES[mistake]
    with pytest.raises(GpuFleetError) as refusal:
        resolved(write(tmp_path, **files), "gb300")
    assert [word for word in words if word not in str(refusal.value)] == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_and_a_number_as_typed(tmp_path, encoding):
    text = "Name: Mine\nBase: H100\ncriteria: {Intent: Inference }\nconstraints:\n  OpenShift: 4.20\n---\n"
    text = text.replace(
        "---", "cluster_policy: {toolkit: {env: [{name: A, value: false}, {name: B, value: 1.10}]}}\n---"
    )
    data = resolved(write(tmp_path, a=text.replace("\n", "\r\n").encode(encoding)), intent="inference").as_data()
    assert data["constraints"]["openshift"] == "== 4.20" and data["recipes"] == ["h100", "mine"]
    assert [entry["value"] for entry in data["cluster_policy"]["toolkit"]["env"]] == ["false", "1.10"]


def test_order_merging_and_sources(tmp_path):
    documents = write(
        tmp_path,
        z="cluster_policy: {gdrcopy: {enabled: false}, toolkit: {env: [{name: A, value: z}, {name: B, value: z}]}}",
        a=H100 + "constraints: {gpu_operator: '>= 1, < 27'}\ncluster_policy: {toolkit: {env: [{name: A, value: a}]}}",
    )
    data = resolved(documents, intent="training").as_data()
    assert data["recipes"] == ["h100", "nvlink-training", "z", "a"]
    assert (
        data["constraints"]["gpu_operator"] == ">= 24.3, < 27" and len(data["sources"]["constraints.gpu_operator"]) == 3
    )
    assert data["cluster_policy"] == {
        "gdrcopy": {"enabled": False},
        "toolkit": {"env": [{"name": "A", "value": "a"}, {"name": "B", "value": "z"}]},
    }
    assert [data["sources"][f"cluster_policy.toolkit.env[{name}]"][-5:] for name in "AB"] == ["a.yml", "z.yml"]


@given(st.lists(ranges, min_size=2, max_size=4), versions)
def test_adding_a_recipe_never_loosens_a_constraint(wanted, version):
    def allows(texts):
        contents = [{"name": f"r{n}", "constraints": {"openshift": text}} for n, text in enumerate(texts)]
        try:
            recipe = resolved([{"file": c["name"], "rank": 1, "content": c} for c in contents])
        except GpuFleetError as error:
            assert "empty range" in str(error)
            return False
        return satisfies(version, recipe.as_data()["constraints"]["openshift"])

    assert allows(wanted) == (allows(wanted[:-1]) and satisfies(version, wanted[-1]))


@pytest.mark.parametrize("accelerator", PROFILES)
@pytest.mark.parametrize("intent", [None, "inference", "training"])
def test_each_shipped_recipe_resolves_and_divides_no_gpu(accelerator, intent):
    data = resolved(OURS, accelerator, intent).as_data()
    assert accelerator in data["recipes"] and not data["cluster_policy"].keys() & {"mig", "migManager", "devicePlugin"}


def test_each_shipped_constraint_has_its_source_and_each_accelerator_its_profile():
    for file in SHIPPED.iterdir():
        assert [
            line for line in file.read_text().splitlines() if (': ">' in line or ': "<' in line) and " # " not in line
        ] == []
    assert {d["content"]["criteria"]["accelerator"] for d in OURS} == PROFILES.keys()
    assert resolved(OURS, "gb300").tuning == resolved(OURS, "gb200").tuning != resolved(OURS, "b300").tuning


def test_different_drivers_become_classes_that_carry_their_extras():
    v100, t4, h100 = resolved(OURS, "v100"), resolved(OURS, "t4"), resolved(OURS, "h100", "training")
    assert nvidia_settings([v100], False, False).driver == {"max_branch": 580}
    assert nvidia_settings([t4, h100], False, False).spec == {"gdrcopy": {"enabled": True}}
    mixed = nvidia_settings([v100, t4, h100], False, False)
    assert (mixed.spec, mixed.driver) == ({}, {})
    assert [(c["name"], c.get("max_branch"), c["spec"]) for c in mixed.driver_classes] == [
        ("v100", 580, {}),
        ("h100", None, {"gdrcopy": {"enabled": True}}),
    ]


def test_two_cards_that_disagree_on_the_whole_cluster_are_both_named(tmp_path):
    documents = write(
        tmp_path,
        a=H100 + "cluster_policy: {mig: {strategy: mixed}}",
        b=GB300 + "cluster_policy: {mig: {strategy: none}}",
    )
    with pytest.raises(GpuFleetError, match=r"mig.strategy holds for the whole cluster.*a.yml.*mixed.*b.yml.*none"):
        nvidia_settings([resolved(documents), resolved(documents, "gb300")], False, False)
    with pytest.raises(GpuFleetError, match="their tuning differs"):
        tuning_configs({"gpu": {"a": resolved(OURS), "b": resolved(OURS, "gb300")}})


def test_a_later_recipe_outranks_in_either_spelling_and_null_takes_out(tmp_path):
    v100 = "criteria: {accelerator: v100}\n"
    documents = write(tmp_path, a=v100 + "driver:\ncluster_policy: {driver: {version: 570.172.08}}")
    assert nvidia_settings([resolved(documents, "v100")], False, False).driver == {"version": "570.172.08"}
    assert resolved(write(tmp_path, a=v100 + "driver: null"), "v100").settings["driver"] == {}
    pages = "hugepagesz=1G hugepages=2 hugepagesz=2M hugepages=9"
    mine = resolved(write(tmp_path, a=GB300 + f"tuning: {{kernel_arguments: init_on_alloc=1 {pages}}}"), "gb300")
    assert " ".join(mine.tuning["kernel_arguments"]) == f"init_on_alloc=1 numa_balancing=disable {pages}"
    mirror = write(tmp_path, a=GB300 + "images: {smoke_test: {image: mirror/x, architectures: arm64}}")
    assert resolved(mirror, "gb300").settings["images"]["smoke_test"]["command"] == ["vectorAdd"]


def test_one_cards_recipe_may_not_disable_the_driver_that_anothers_builds_on(tmp_path):
    documents = write(tmp_path, a="criteria: {accelerator: t4}\n" + NO_DRIVER)
    for other in (resolved(documents, "h100", "training"), resolved(documents, "v100")):
        with pytest.raises(GpuFleetError, match=r"Nothing reads.*a.yml disables"):
            nvidia_settings([resolved(documents, "t4"), other], False, False)
