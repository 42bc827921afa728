"""The GPUs that the clouds' instance types have. The table only predicts: a node's own labels have the last word."""

from __future__ import annotations

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Gpus:
    vendor: str | None = None
    model: str | None = None
    count: int | None = None


_G_SIZES = {**dict.fromkeys(("", "2", "4", "8", "16"), 1), "12": 4, "24": 4, "48": 8}
_G2_SIZES = {**dict.fromkeys(("4", "8", "12", "16", "32"), 1), "24": 2, "48": 4, "96": 8}
_PER_NAME = {count: int(count) for count in ("1", "2", "4", "8", "16")}
# A lower-case pattern whose group is the size, the model, and the number of cards in each size.
_TYPES = (
    (r"g4dn\.(\d*|metal)(?:xlarge)?", "T4", {**_G_SIZES, "metal": 8}),
    (r"g5\.(\d*)xlarge", "A10G", _G_SIZES),
    (r"gr?6\.(\d*)xlarge", "L4", _G_SIZES),
    (r"g6e\.(\d*)xlarge", "L40S", _G_SIZES),
    (r"p3\.(\d+)xlarge", "V100-SXM2-16GB", {"2": 1, "8": 4, "16": 8}),
    (r"p3dn\.(\d+)xlarge", "V100-SXM2-32GB", {"24": 8}),
    (r"p4d\.(\d+)xlarge", "A100-SXM4-40GB", {"24": 8}),
    (r"p4de\.(\d+)xlarge", "A100-SXM4-80GB", {"24": 8}),
    (r"p5\.(\d+)xlarge", "H100-80GB-HBM3", {"4": 1, "48": 8}),
    (r"p5en?\.(\d+)xlarge", "H200", {"48": 8}),
    (r"p6-b200\.(\d+)xlarge", "B200", {"48": 8}),
    (r"standard_nc(\d+)as_t4_v3", "T4", {"4": 1, "8": 1, "16": 1, "64": 4}),
    (r"standard_nc(\d+)r?s_v3", "V100-PCIE-16GB", {"6": 1, "12": 2, "24": 4}),
    (r"standard_nc(\d+)ads_a100_v4", "A100-80GB-PCIe", {"24": 1, "48": 2, "96": 4}),
    (r"standard_nc(\d+)adi?s_h100_v5", "H100-NVL", {"40": 1, "80": 2}),
    (r"standard_nd(\d+)asr_v4", "A100-SXM4-40GB", {"96": 8}),
    (r"standard_nd(\d+)amsr_a100_v4", "A100-SXM4-80GB", {"96": 8}),
    (r"standard_nd(\d+)isr_h100_v5", "H100-80GB-HBM3", {"96": 8}),
    (r"standard_nd(\d+)isr_h200_v5", "H200", {"96": 8}),
    (r"standard_nd(\d+)isr?_mi300x_v5", "MI300X", {"96": 8}),
    (r"g2-standard-(\d+)", "L4", _G2_SIZES),
    (r"a2-(?:high|mega)gpu-(\d+)g", "A100-SXM4-40GB", _PER_NAME),
    (r"a2-ultragpu-(\d+)g", "A100-SXM4-80GB", _PER_NAME),
    (r"a3-(?:high|mega|edge)gpu-(\d+)g", "H100-80GB-HBM3", _PER_NAME),
    (r"a3-ultragpu-(\d+)g", "H200", _PER_NAME),
    (r"a4-highgpu-(\d+)g", "B200", _PER_NAME),
)
# What GCP attaches to an N1.
ACCELERATORS = {
    "nvidia-tesla-t4": "T4",
    "nvidia-tesla-p4": "P4",
    "nvidia-tesla-p100": "P100-PCIE-16GB",
    "nvidia-tesla-v100": "V100-SXM2-16GB",
}
# The families of AWS, Azure and GCP that are for other work.
_WITHOUT_GPU = re.compile(
    r"(([acdfhimrtuxz]|dl|hpc|im|inf|is|mac|trn|vt)\d|u-)[\w-]*\..*|standard_([abdefghlm]|np).*|[cehmntxz]\d\w*-.*"
)
_ARM = re.compile(r"(a1|[a-z]+\d+g[a-z]*|p6e-gb\d+)\..*|standard_([a-z]+\d+[a-z]*p.*|.*_gb\d+_.*)|([ctn]\da|a4x)-.*")


@dataclass(frozen=True)
class Hardware:
    """What a Machine asks its cloud for."""

    instance_type: str
    accelerator: str = ""
    accelerator_count: int = 0

    def __str__(self) -> str:
        return self.instance_type + (f" with {self.accelerator_count} {self.accelerator}" if self.accelerator else "")

    @property
    def architecture(self) -> str:
        return "arm64" if _ARM.fullmatch(self.instance_type.lower()) else "amd64"

    @property
    def lacks_gpus(self) -> bool:
        """False for a family that is not known here."""
        return not self.accelerator and bool(_WITHOUT_GPU.fullmatch(self.instance_type.lower()))

    @property
    def gpus(self) -> Gpus:
        if self.accelerator:
            return Gpus("nvidia", ACCELERATORS.get(self.accelerator), self.accelerator_count)
        for pattern, model, counts in _TYPES:
            if match := re.fullmatch(pattern, self.instance_type.lower()):
                return Gpus("amd" if model.startswith("MI") else "nvidia", model, counts.get(match[1]))
        return Gpus()
