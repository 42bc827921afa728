"""What Galaxy, the documentation tools and the image builder make of the collection."""

import json
import os
import re

import pytest
import yaml

from lab import paths
from lab.install.environments import GALAXY_IMPORTER
from tests.integration.packaging.programs import install, run


@pytest.mark.deep
def test_galaxy_imports_it_without_an_error(tarball, tmp_path):
    programs = GALAXY_IMPORTER.install()
    env = {
        "PATH": os.pathsep.join([str(programs), paths.search_path()]),
        # The first needs a container; the second is part of `make lint`.
        "GALAXY_IMPORTER_RUN_ANSIBLE_TEST": "false",
        "GALAXY_IMPORTER_RUN_ANSIBLE_LINT": "false",
    }
    output = run(programs / "python", "-m", "galaxy_importer.main", tarball, cwd=tmp_path, env=env)
    # It exits with 0 after most errors.
    assert re.findall(r"^(?:ERROR|WARNING).*", output, re.M) == [], output
    contents = json.loads((tmp_path / "importer_result.json").read_text())["docs_blob"]["contents"]
    documented = {each["content_name"] for each in contents if each["content_type"] == "module" and each["doc_strings"]}
    assert documented == {file.stem for file in (paths.CHECKOUT / "plugins/modules").glob("*.py")}


@pytest.mark.deep
def test_antsibull_docs_finds_no_fault(tarball, tmp_path):
    env = {"ANSIBLE_COLLECTIONS_PATH": str(tmp_path)}
    collection = install(tmp_path, tarball)
    assert run("antsibull-docs", "lint-collection-docs", "--plugin-docs", collection, cwd=tmp_path, env=env) == ""


def test_the_execution_environment_holds_the_collection_and_its_libraries(tmp_path):
    run("ansible-builder", "create", "--context", tmp_path / "context")
    assert "ansible-galaxy collection install" in next((tmp_path / "context").glob("*file")).read_text()

    # The image's own steps, as far as they go without a container.
    collection = install(tmp_path / "image", "-r", "requirements.yml", cwd=tmp_path / "context/_build")
    for part in ("meta", "playbooks", "plugins", "rbac", "recipes", "roles"):
        own = (paths.CHECKOUT / part).rglob("*")
        wanted = {file.relative_to(paths.CHECKOUT) for file in own if file.suffix not in ("", ".pyc")}
        assert wanted and [file for file in wanted if not (collection / file).is_file()] == []
    needs = yaml.safe_load(run("ansible-builder", "introspect", tmp_path / "image").partition("---")[2])
    libraries = (paths.CHECKOUT / "requirements.txt").read_text().split()
    assert [line.split()[0] for line in needs["python"]] == libraries
