---
argument_specs:
  main:
    short_description: Finds each node's first broken link, and writes a support bundle on request.
    description: See the README of the role diagnosis.
    options:
      diagnosis_bundle:
        description:
          - Where on the controller to write a support bundle, a .tar.gz file.
          - "Scope: cluster."
        type: str
        default: ""
      diagnosis_from:
        description:
          - A support bundle or a must-gather on the controller, which is diagnosed in place of the cluster.
          - "Scope: cluster."
        type: str
        default: ""
