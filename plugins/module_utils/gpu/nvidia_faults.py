"""What counts as a fault of an NVIDIA card, for the health check and the alerts. Xids follow NVIDIA's catalog."""

from __future__ import annotations

OFF_THE_BUS, NO_POWER_CABLE, NEEDS_REBOOT, RECOVERY_CHANGED = 79, 54, 151, 154
NEEDS_RESET = (46, 48, 62, 64, 74, 95, 109, 110, 119, 120, 136, 140, 143, 155, 158)
# The catalog says to restart the application, whose error it is or may be.
OF_THE_APPLICATION = {8, 11, 13, 25, 31, 32, 39, 40, 41, 43, 45, 60, 68, 69, 70, 71, 72, 75, 76, 77, 80}
OF_THE_APPLICATION |= {*range(82, 87), 88, 89, *range(96, 106), *range(126, 136), 139}
# The catalog says to ignore these, or they only add to another Xid.
HARMLESS = {37, 38, 44, 63, 66, 67, 93, 106, 107, 121, 137, 141, 152, 153, 160, 162, 163, 171, 172}
# Each line says whether the error is fatal. A non-fatal one that needs a recovery is followed by Xid 154.
NVLINK_5 = range(144, 151)

# NVIDIA's policy for returns, for the cards before Ampere.
MAX_RETIRED_PAGES = 60
# Sound cards that servers and clouds wire narrower than their chip, with that width. All but the L4, which AWS
# wires so, have it as their minimum in DCGM's diag-skus.yaml.
NARROW_BY_DESIGN = {"T4": 8, "T4G": 8, "A10G": 8, "L4": 8, "L40S": 8, "A2": 4, "A16": 4}
