---
# The vendor documents no version floor for this card, and the operator's defaults serve it.
name: t4
criteria: {accelerator: t4}
