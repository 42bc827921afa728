from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  state:
    description: Whether the nodes shall have the configuration.
    type: str
    choices: [present, absent]
    default: present
  nodes:
    description:
      - Nodes that must get the configuration. They join the custom pool that it is aimed at.
      - They need not exist yet. One that offers GPUs already, or is more than a day old, is moved only with
        O(move_existing_nodes). One in another custom pool or in the control plane is refused.
    type: list
    elements: str
    default: []
  move_existing_nodes:
    description:
      - Consent to move existing GPU nodes into the pool, which reboots them.
      - V(true), or the names of the Nodes that it holds for.
    type: raw
    default: false
  consent_name:
    description: What a refusal calls O(move_existing_nodes), such as the caller's own variable.
    type: str
    default: move_existing_nodes
  spare_other_nodes:
    description: Whether a member of the pool that is not in O(nodes) reboots only with O(move_existing_nodes).
    type: bool
    default: false
  left_out_nodes:
    description: Nodes that must be neither drained nor rebooted, whatever the consent.
    type: list
    elements: str
    default: []
  drain_check:
    description: Whether to forecast the drains first, and refuse unless all would finish.
    type: bool
    default: true
  allow:
    description:
      - What not to refuse.
      - V(paused) writes to a pool that someone has paused, and neither resumes it nor waits for its nodes.
      - V(degraded) and V(stalled) go on with a degraded pool, or one with a cordoned or unready node.
      - V(no_nodes) writes a config that reaches no node.
      - V(unknown_drain) goes on where the forecast cannot tell.
    type: list
    elements: str
    choices: [paused, degraded, stalled, no_nodes, unknown_drain]
    default: []
  wait_timeout:
    description: Seconds to wait at most. The default is 10 minutes, and 20 more for each turn of reboots.
    type: int
"""

    ENTITLEMENT = r"""
requirements:
  - cryptography >= 42
options:
  certificate:
    description: The path of a PEM file, with or without the key, or of the Red Hat portal's zip export.
    type: str
  key:
    description: The path of the key, if O(certificate) lacks it and it is not beside it as C(NAME-key.pem).
    type: str
  content:
    description: Certificate and key as PEM text, in place of O(certificate).
    type: str
  from_cluster:
    description: Take the entitlement from the secret C(openshift-config-managed/etc-pki-entitlement).
    type: bool
    default: false
  warn_days:
    description: Warn of a certificate that expires within so many days.
    type: int
    default: 30
"""
