---
argument_specs:
  main:
    short_description: Puts the GPUs into the cluster's monitoring, with alerts and a dashboard.
    description: See the README of the role gpu_monitoring.
    options:
      gpu_monitoring_state:
        description:
          - absent deletes what the role made, and undoes its edits.
          - "Scope: cluster."
        type: str
        default: present
      gpu_monitoring_manual_url:
        description:
          - Where your copy of the collection can be read on the web. Each alert then links to its page.
          - "Scope: cluster."
        type: str
        default: ""
