---
# Most are raw so that a survey may leave them empty; the module checks them.
argument_specs:
  main:
    short_description: Run a per-node agent as one DaemonSet for each kind of node
    description: See the README of the role gpu_agents.
    options:
      gpu_agents_name:
        description:
          - The agent's name, and that of its service account.
          - "Scope: cluster."
        type: str
        default: gpu-agent
      gpu_agents_namespace:
        description:
          - Its namespace, which is made if it is missing.
          - "Scope: cluster."
        type: str
        default: gpu-agents
      gpu_agents_images:
        description:
          - The image for each of the kinds nvidia, amd and none. A kind without one gets no agent.
          - "Scope: cluster."
        type: raw
        default: {}
      gpu_agents_overrides:
        description:
          - For all and for each kind, mappings to merge into the container, pod, labels and annotations.
          - "Scope: cluster."
        type: raw
        default: {}
      gpu_agents_management_libraries:
        description:
          - The vendors whose agent can watch every GPU without requesting one. Needs gpu_agents_privileged.
          - "Scope: cluster."
        type: raw
        default: []
      gpu_agents_privileged:
        description:
          - Consent that the agent's service account may run privileged pods.
          - "Scope: cluster."
        type: raw
        default: false
      gpu_agents_retire:
        description:
          - Earlier DaemonSets, as name or namespace/name, to back up and delete once the agent is ready.
          - "Scope: cluster."
        type: raw
        default: []
      gpu_agents_retire_first:
        description:
          - Retires them before the agent starts.
          - "Scope: cluster."
        type: raw
        default: false
      gpu_agents_state:
        description:
          - Either present or absent.
          - "Scope: cluster."
        type: str
        default: present
      gpu_agents_wait_timeout:
        description:
          - Seconds to wait for the agent to be ready. 0 does not wait.
          - "Scope: cluster."
        type: raw
        default: 600
