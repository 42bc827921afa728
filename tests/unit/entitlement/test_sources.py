import datetime
import io
import textwrap
import zipfile

import pytest

from lab.legacy_workloads import entitlement_pem
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.stack.entitlement.certificate import check_dates
from plugins.module_utils.stack.entitlement.sources import from_files

PEM, EXPIRED = entitlement_pem(), entitlement_pem(-1)
APPENDIX = b"-----BEGIN ENTITLEMENT DATA-----\nAAAA\n-----END ENTITLEMENT DATA-----\n"


def halves(pem):
    at = pem.index(b"-----BEGIN EC")
    return pem[:at], pem[at:]


CERTIFICATE, KEY = halves(PEM)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def export(**certificates):
    inner = {f"export/entitlement_certificates/{name}.pem": pem for name, pem in certificates.items()}
    others = {"export/products/69.pem": halves(EXPIRED)[0], "export/meta.json": "{}"}
    return zipped({"consumer_export.zip": zipped(inner | others), "signature": "x"})


@pytest.fixture
def read(tmp_path):
    def from_bytes(content):
        (tmp_path / "123.pem").write_bytes(content)
        return from_files(tmp_path / "123.pem")

    return from_bytes


FORMS = {
    "clean": PEM,
    "windows": b"\xef\xbb\xbf" + PEM.replace(b"\n", b"\r\n"),
    "utf-16": PEM.decode().encode("utf-16"),
    "utf-16 without a BOM": PEM.decode().encode("utf-16-be"),
    "key first": KEY + CERTIFICATE,
    "indented, with text around": b"Subject: x\n" + textwrap.indent(PEM.decode(), "    ").encode() + b"\nthanks",
    "one line": PEM.replace(b"\n", b" "),
    "escaped line ends": PEM.replace(b"\n", b"\\n"),
    "twice": PEM + PEM,
    "beside an expired one": EXPIRED + PEM,
    "export": export(a=EXPIRED, b=PEM),
    "content access export": zipped({"export/content_access_certificates/1.pem": PEM}),
    "zipped pair": zipped({"1.pem": CERTIFICATE, "1-key.pem": KEY, "__MACOSX/._1.pem": "junk"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bytes(read, form):
    assert read(FORMS[form]).pem == PEM


def test_red_hats_appendix_is_kept(read):
    assert read(CERTIFICATE + APPENDIX + KEY).pem == CERTIFICATE + APPENDIX + KEY


def test_a_pair_is_named_or_found_side_by_side(read, tmp_path):
    (tmp_path / "123-key.pem").write_bytes(KEY)
    assert read(CERTIFICATE).pem == PEM
    (tmp_path / "123-key.pem").rename(tmp_path / "key")
    assert from_files(tmp_path / "123.pem", tmp_path / "key").pem == PEM


REFUSED = {
    "no PEM certificate": b"<html>Log in</html>",
    "no private key": CERTIFICATE,
    "does not match": CERTIFICATE + halves(EXPIRED)[1],
    "cut off or damaged": PEM[:-60],
    "is damaged": CERTIFICATE.replace(b"\nMII", b"\nAAA", 1) + KEY,
    "passphrase": CERTIFICATE + KEY.replace(b"EC PRIVATE", b"ENCRYPTED PRIVATE"),
    "cannot be unpacked": export(a=PEM)[:200],
    "unpacks to more than": zipped({"big.pem": b" " * (33 << 20)}),
    "more than 200 PEM blocks": PEM * 101,
}


@pytest.mark.parametrize("said", REFUSED)
def test_refusals_name_the_cause_and_show_no_key(read, said):
    with pytest.raises(GpuFleetError, match=said) as refusal:
        read(REFUSED[said])
    assert KEY.splitlines()[1].decode() not in str(refusal.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(GpuFleetError, match=r"nothing\.pem on the controller: No such file"):
        from_files(tmp_path / "nothing.pem")


def test_dates(read):
    now = datetime.datetime.now(datetime.UTC)
    assert check_dates(read(PEM), now, 30) == []
    assert "expires in 9 days" in check_dates(read(entitlement_pem(10)), now + datetime.timedelta(hours=1), 30)[0]
    with pytest.raises(GpuFleetError, match="expired on"):
        check_dates(read(EXPIRED), now, 30)
    with pytest.raises(GpuFleetError, match="not valid before"):
        check_dates(read(entitlement_pem(400)), now, 30)
