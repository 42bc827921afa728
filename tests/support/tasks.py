"""Reads the collection's YAML as data."""

import re


def maps_in(value):
    if isinstance(value, dict):
        yield value
    for entry in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from maps_in(entry)


def words_in(task, definitions):
    """The variables that its templates and conditions read, also through those of `definitions`."""
    texts = [*re.findall(r"{{.*?}}", str(task)), *(str(entry.get("when", "")) for entry in maps_in(task))]
    words = set(re.findall(r"(?<![\w.'])[a-z_]\w+", " ".join(texts)))
    rest = {name: text for name, text in definitions.items() if name not in words}
    return words.union(*(words_in(definitions[name], rest) for name in words & definitions.keys()))
