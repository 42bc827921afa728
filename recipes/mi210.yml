---
# The vendor documents no version floor for this card, and the operator's defaults serve it.
name: mi210
criteria: {accelerator: mi210}
