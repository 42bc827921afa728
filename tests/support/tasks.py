"""Reads the collection's YAML as data."""

import re

import yaml


def maps_in(value):
    if isinstance(value, dict):
        yield value
    for entry in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from maps_in(entry)


def _walk(tasks, folder, runs_once):
    for task in tasks:
        # A templated run_once is on only while the hosts agree.
        once = runs_once or task.get("run_once") is True
        included = task.get("ansible.builtin.import_tasks") or task.get("ansible.builtin.include_tasks")
        if isinstance(included, str) and (folder / included).exists():
            yield from _walk(yaml.safe_load((folder / included).read_text()), folder, once)
        for section in ("block", "rescue", "always"):
            yield from _walk(task.get(section, ()), folder, once)
        if once:
            yield task


def tasks_with_run_once(folder):
    """Also those that inherit it from a block or an import."""
    return [task for file in folder.glob("*.yml") for task in _walk(yaml.safe_load(file.read_text()), folder, False)]


def words_in(task, definitions):
    """The variables that its templates and conditions read, also through those of `definitions`."""
    texts = [*re.findall(r"{{.*?}}", str(task)), *(str(entry.get("when", "")) for entry in maps_in(task))]
    words = set(re.findall(r"(?<![\w.'])[a-z_]\w+", " ".join(texts)))
    rest = {name: text for name, text in definitions.items() if name not in words}
    return words.union(*(words_in(definitions[name], rest) for name in words & definitions.keys()))
