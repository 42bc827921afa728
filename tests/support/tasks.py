"""Reads the collection's YAML as data."""


def maps_in(value):
    if isinstance(value, dict):
        yield value
    for entry in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from maps_in(entry)
