---
# The vendor documents no version floor for this card, and the operator's defaults serve it.
name: h200
criteria: {accelerator: h200}
