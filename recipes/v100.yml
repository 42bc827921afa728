---
name: v100
criteria: {accelerator: v100}
aliases: [v100s, p100, p40, p4]
constraints:
  driver: "< 581" # R580 is the last branch for Volta and Pascal; later ones do not find the card
driver:
  max_branch: 580 # the operator's own image of that branch, such as DRIVER_IMAGE-580 in 26.7
