---
argument_specs:
  main:
    short_description: Prints how the run ended for each node.
    options: {}
