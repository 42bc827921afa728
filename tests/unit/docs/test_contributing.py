"""The contributors' examples against the files that they quote."""

import re

from lab.paths import CHECKOUT


def lines_of(text):
    return [line.strip().rstrip(",") for line in text.splitlines()]


def test_each_example_is_an_excerpt_of_the_file_that_it_names():
    page = (CHECKOUT / "docs/contributing.md").read_text()
    examples = re.findall(r"^```(?:python|yaml)\n# (\S+)\n(.*?)^```", page, re.M | re.S)
    assert len(examples) == len(re.findall(r"^```(?:python|yaml)", page, re.M)) > 0
    for path, text in examples:
        source = lines_of((CHECKOUT / path).read_text())
        assert [line for line in lines_of(text) if line not in source] == [], path
