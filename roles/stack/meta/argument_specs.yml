---
argument_specs:
  main:
    short_description: Finds the GPU nodes that a cluster has, and takes them to a passed GPU test.
    description: See the README of the role stack.
    options:
      stack_state:
        description:
          - With absent, take off what the collection has installed.
          - "Scope: cluster."
        type: str
        default: present
      stack_node_selector:
        description:
          - Only the nodes that match, written as for `oc get nodes -l`.
          - "Scope: cluster."
        type: str
        default: ""
