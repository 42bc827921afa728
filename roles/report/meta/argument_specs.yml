---
argument_specs:
  main:
    short_description: Sums up the stages that have run in the terminal, as JSON and as HTML.
    description: See the README of the role report.
    options:
      report_dir:
        description:
          - The controller's folder for the two files. None are written unless it is given.
          - "Scope: cluster."
        type: str
        default: ""
      report_kind:
        description:
          - run, plan, verification, diagnosis, upgrade, upgrade_check, render, repair or removal. In check mode a run is a plan.
          - "Scope: cluster."
        type: str
        default: run
