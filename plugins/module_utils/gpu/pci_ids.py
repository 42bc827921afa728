"""Names from the system's pci.ids, for cards that the catalogue lacks."""

from __future__ import annotations

import gzip
import re
import zlib
from collections.abc import Iterable, Sequence

USUAL_PLACES = ("/usr/share/hwdata/pci.ids", "/usr/share/misc/pci.ids", "/usr/share/pci.ids", "/usr/share/pci.ids.gz")


def _find(lines: Iterable[str], vendor_id: str, device_id: str) -> str | None:
    in_vendor = False
    for line in lines:
        if re.match(r"[0-9a-fA-F]{4}\s|C ", line):
            in_vendor = line[:4].lower() == vendor_id
        elif in_vendor and line[:5].lower() == f"\t{device_id}":
            # "AD102GL [RTX 6000 Ada Generation]" is the chip, then the name that it is sold by.
            sold_as = re.search(r"\[(.+)\]", line)
            return (sold_as[1] if sold_as else line[5:]).strip() or None
    return None


def device_name(vendor_id: str, device_id: str, files: Sequence[str] = USUAL_PLACES) -> str | None:
    for file in files:
        opener = gzip.open if file.endswith(".gz") else open
        try:
            with opener(file, "rt", encoding="utf-8-sig", errors="replace") as lines:
                if name := _find(lines, vendor_id, device_id):
                    return name
        except (OSError, EOFError, zlib.error):
            continue
    return None
