"""Which files render overwrites and prunes."""

import pytest

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.stack.gitops.folder import INDEX, plan_folder
from tests.support.gitops import files_in

FIRST = {INDEX: "resources: [a.yaml, b.yaml]\n", "a.yaml": "a: 1\n", "b.yaml": "b: 1\n"}
SECOND = {INDEX: "resources: [a.yaml, c.yaml]\n", "a.yaml": "a: 2\n", "c.yaml": "c: 1\n"}


def write(folder, bodies, cluster="ocp4.example.com"):
    plan = plan_folder(folder, cluster, bodies)
    plan.apply()
    return plan


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "gpus", FIRST)
    return tmp_path / "gpus"


def test_only_its_own_files_are_pruned_and_the_index_is_written_last(folder, tmp_path):
    (folder / "mine.yaml").write_text("mine: 1\n")
    (folder / "copy.yaml").write_text((folder / "b.yaml").read_text())
    (folder / "link.yaml").symlink_to(folder / "a.yaml")
    plan = write(folder, SECOND)
    assert (list(plan.writes), plan.removals) == (["a.yaml", "c.yaml", INDEX], ["b.yaml"])
    assert set(files_in(folder)) == {*SECOND, "mine.yaml", "copy.yaml", "link.yaml"}
    assert write(folder, SECOND).diff == []


def test_a_checkout_with_other_line_ends_is_no_edit(folder):
    for file in folder.iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert write(folder, FIRST).diff == [] and write(folder, SECOND).removals == ["b.yaml"]


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("a.yaml", lambda file: file.write_text(file.read_text() + "mine: 1\n"), "a.yaml has been edited"),
        ("a.yaml", lambda file: file.write_text("# Mine.\n" + file.read_text()), "a.yaml has been edited"),
        (INDEX, lambda file: file.write_text("resources: []\n"), f"{INDEX} is not a file that render wrote"),
        ("kustomization.yml", lambda file: file.write_text(""), "kustomization.yml is not a file"),
        ("c.yaml", lambda file: file.symlink_to(file.with_name("b.yaml")), "c.yaml is not a file"),
    ],
)
def test_nothing_is_written_if_a_file_of_the_user_is_in_the_way(folder, name, change, said):
    change(folder / name)
    before = files_in(folder)
    with pytest.raises(GpuFleetError, match=said):
        write(folder, SECOND)
    assert files_in(folder) == before


def test_an_edited_file_that_is_no_longer_wanted_stays(folder):
    (folder / "b.yaml").write_text((folder / "b.yaml").read_text() + "mine: 1\n")
    [warning] = write(folder, SECOND).warnings
    assert warning.startswith("b.yaml") and "mine: 1" in files_in(folder)["b.yaml"]


def test_the_tree_of_another_cluster_and_a_path_that_is_no_folder_are_refused(folder):
    with pytest.raises(GpuFleetError, match=r"has the tree of ocp4\.example\.com"):
        write(folder, SECOND, "other.example.com")
    with pytest.raises(GpuFleetError, match="must be a folder"):
        write(folder / "a.yaml", SECOND)


def test_a_file_that_cannot_be_written_leaves_the_others_as_they_were(folder):
    before = files_in(folder)
    with pytest.raises(GpuFleetError, match="cannot be written"):
        write(folder, {**SECOND, "no/such/folder.yaml": ""})
    assert files_in(folder) == before
