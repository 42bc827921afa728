"""Recipes for tests, and the hardware that each shipped one is for."""

from hypothesis import strategies as st

from plugins.module_utils.gpu.catalogue import Catalogue
from plugins.module_utils.stack.recipes.library import Library
from plugins.module_utils.stack.recipes.resolve import resolve
from plugins.plugin_utils.recipe_files import read_documents

# accelerator: the lab's hardware profile
PROFILES = {name.partition("-")[0].lower(): name for name in (
    "T4", "L4", "L40S", "A10", "A30", "A100-SXM4-80GB", "H100-80GB-HBM3", "H200", "GH200", "B200", "GB200",
    "B300-SXM6-AC", "GB300", "V100-PCIE-32GB", "MI210", "MI300X",
)}  # fmt: skip

versions = st.builds(
    lambda numbers, suffix: ".".join(map(str, numbers)) + suffix,
    st.lists(st.integers(0, 3), min_size=1, max_size=3),
    st.sampled_from(["", "", "-rc.1", "-rc.10", "-gke.2", "-gke.10", "-202601020304", "+b"]),
)
_clauses = st.builds("{} {}".format, st.sampled_from([">=", ">=", ">", "<", "<=", "!=", "=="]), versions)
ranges = st.lists(st.lists(_clauses, min_size=1, max_size=2).map(", ".join), min_size=1, max_size=3).map(" || ".join)


def write(folder, **texts):
    """Each file gets its name as the recipe's, unless it is given as bytes."""
    for name, text in texts.items():
        (folder / f"{name}.yml").write_bytes(text if isinstance(text, bytes) else f"name: {name}\n{text}".encode())
    return read_documents([folder])


def resolved(documents, accelerator="h100", intent=None):
    return resolve(Library(documents, Catalogue()), accelerator, intent)
