---
name: v100
criteria: {accelerator: v100}
aliases: [v100s]
constraints:
  driver: "< 581" # R580 is the last branch for Volta; later ones do not find the card
driver:
  version: "580.126.20" # the default of GPU Operator 26.3; that of 26.7 is of a later branch
