---
# The vendor documents no version floor for this card, and the operator's defaults serve it.
name: a30
criteria: {accelerator: a30}
