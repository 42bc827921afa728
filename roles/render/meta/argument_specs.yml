---
argument_specs:
  main:
    short_description: Writes the cluster's side as a Kustomize tree for Argo CD.
    description: See the README of the role render.
    options:
      render_dir:
        description:
          - The controller's folder for the tree. It must be given.
          - "Scope: cluster."
        type: str
        default: ""
