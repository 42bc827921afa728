---
argument_specs:
  main:
    short_description: Audits who could use GPUs without a request, and enforces the guard against it.
    description: See the README of the role gpu_tenancy.
    options:
      gpu_tenancy_mode:
        description: audit or enforce.
        type: str
        default: audit
      gpu_tenancy_state:
        description: absent takes the guard off, whatever the mode.
        type: str
        default: present
      gpu_tenancy_disrupt_workloads:
        description: Consent to go on although workloads would lose their GPUs or could not start again.
        type: raw
        default: false
      gpu_tenancy_restart_drivers:
        description: Consent to restart drivers, where the operands' tolerations must change.
        type: raw
        default: false
      gpu_tenancy_admission:
        description: 'What the admission policy does: deny, warn or none.'
        type: str
        default: deny
      gpu_tenancy_exempt_namespaces:
        description: Namespaces that are exempt beside the platform's, the operators' and that of gpu_agents.
        type: raw
        default: []
      gpu_tenancy_taint:
        description: Whether GPU nodes are tainted.
        type: raw
        default: true
      gpu_tenancy_quotas:
        description: The GPU quotas. Each has gpus, and namespaces or a selector.
        type: raw
        default: []
      gpu_tenancy_default_quota:
        description: The quota of every other namespace. It may be 0.
        type: raw
        default: ""
      gpu_tenancy_shared_namespaces:
        description: Namespaces that many users share.
        type: raw
        default:
          - rhods-notebooks
      gpu_tenancy_profiles:
        description: Whether to make OpenShift AI's profiles, where it is installed.
        type: raw
        default: true
      gpu_tenancy_profile_namespace:
        description: Where they go, if not in the dashboard's usual namespace.
        type: str
        default: ""
      gpu_tenancy_image:
        description: The proof's image; any that has ls. The smoke test's unless given.
        type: str
        default: ""
      gpu_tenancy_force_test:
        description: Prove again even where a pass is recorded.
        type: raw
        default: false
      gpu_tenancy_timeout:
        description: Seconds to wait for each setting and each test.
        type: raw
        default: 900
