---
argument_specs:
  main:
    short_description: Audits who could use GPUs without a request, and enforces the guard against it.
    description: See the README of the role gpu_tenancy.
    options:
      gpu_tenancy_mode:
        description:
          - protect closes the leak, enforce adds taints, quotas and profiles, and audit only reports.
          - "Scope: cluster."
        type: str
        default: protect
      gpu_tenancy_state:
        description:
          - absent takes the guard off, whatever the mode.
          - "Scope: cluster."
        type: str
        default: present
      gpu_tenancy_disrupt_workloads:
        description:
          - Consent to go on although workloads would lose their GPUs or could not start again.
          - "Scope: node."
        type: raw
        default: false
      gpu_tenancy_restart_drivers:
        description:
          - Consent to restart drivers, where the operands' tolerations must change.
          - "Scope: node."
        type: raw
        default: false
      gpu_tenancy_force_eviction:
        description:
          - Consent to evict, for such a restart, NVIDIA GPU pods that have an emptyDir or no controller.
          - "Scope: node."
        type: raw
        default: false
      gpu_tenancy_admission:
        description:
          - 'What the admission policy does: deny, warn or none.'
          - "Scope: cluster."
        type: str
        default: deny
      gpu_tenancy_exempt_namespaces:
        description:
          - Namespaces that are exempt beside the platform's, the operators' and that of gpu_agents.
          - "Scope: cluster, united over the hosts."
        type: raw
        default: []
      gpu_tenancy_taint:
        description:
          - Whether enforce taints GPU nodes.
          - "Scope: cluster."
        type: raw
        default: true
      gpu_tenancy_quotas:
        description:
          - The GPU quotas under enforce. Each has gpus, and namespaces or a selector.
          - "Scope: cluster, united over the hosts."
        type: raw
        default: []
      gpu_tenancy_default_quota:
        description:
          - The quota of every other namespace. It may be 0.
          - "Scope: cluster."
        type: raw
        default: ""
      gpu_tenancy_shared_namespaces:
        description:
          - Namespaces that many users share.
          - "Scope: cluster, united over the hosts."
        type: raw
        default:
          - rhods-notebooks
      gpu_tenancy_profiles:
        description:
          - Whether enforce makes OpenShift AI's profiles, where it is installed.
          - "Scope: cluster."
        type: raw
        default: true
      gpu_tenancy_profile_namespace:
        description:
          - Where they go, if not in the dashboard's usual namespace.
          - "Scope: cluster."
        type: str
        default: ""
      gpu_tenancy_image:
        description:
          - The proof's image; any that has ls. The smoke test's unless given.
          - "Scope: cluster."
        type: str
        default: ""
      gpu_tenancy_force_test:
        description:
          - Prove again even where a pass is recorded.
          - "Scope: cluster."
        type: raw
        default: false
      gpu_tenancy_timeout:
        description:
          - Seconds to wait for each setting and each test.
          - "Scope: cluster."
        type: raw
        default: 900
