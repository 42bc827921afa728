---
# The vendor documents no version floor for this card, and the operator's defaults serve it.
name: l4
criteria: {accelerator: l4}
