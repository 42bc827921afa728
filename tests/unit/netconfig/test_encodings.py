"""Files in any encoding keep their bytes, and results are valid text."""

import json

import pytest

from tests.support.running import failure_of, run_module, succeeds
from tests.unit.netconfig.helpers import NODE, record
from tests.unit.netconfig.zone_forms import NS, TOP


@pytest.mark.parametrize(("encoding", "shown"), [("utf-8", "Jürgen"), ("latin-1", "J?rgen"), ("cp437", "J?rgen")])
def test_a_comment_and_an_includes_name_may_be_in_any_encoding(tmp_path, encoding, shown):
    name = "Jürgen".encode(encoding)
    kept = b"; " + name + b" \xe2\x80\xa8 \xff\n"
    included = tmp_path / name.decode("utf-8", "surrogateescape")
    included.write_bytes(kept + f"{NODE}. A 192.0.2.31 ; ".encode() + name + b"\n")
    (tmp_path / "db").write_bytes(f"{TOP}{NS}".encode() + b'$INCLUDE "' + bytes(included) + b'"\n')
    zone = {"path": tmp_path / "db", "origin": "example.com"}

    assert f"/{shown}, line 2" in failure_of(
        run_module("zone_records", zone | {"records": [record(value="192.0.2.9")]})
    )
    result = succeeds(run_module("zone_records", zone | {"records": [record(state="absent")]}, diff=True))
    assert f"; {shown}" in json.dumps(result["diff"], ensure_ascii=False) and included.read_bytes() == kept
    assert str(tmp_path / shown) in result["files"]
