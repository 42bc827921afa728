---
__awx_node_questions:
  - variable: survey_node_fqdn
    question_name: Node
    question_description: Its FQDN. Empty means all GPU nodes. A node in the inventory needs no further answer.
    <<: &text {type: text, required: false, default: "", min: 0, max: 1024}
  - variable: survey_node_ip
    question_name: IP address
    <<: *text
  - variable: survey_node_extra_addresses
    question_name: Further addresses
    question_description: On a dual-stack cluster, its address of the other family.
    <<: *text
  - variable: survey_node_provider
    question_name: Provider
    question_description: libvirt, unless the inventory says otherwise.
    choices: [libvirt, ovirt, kubevirt, vsphere, redfish, manual, existing]
    <<: &choice {type: multiplechoice, required: false}
  - variable: survey_node_hypervisor
    question_name: Hypervisor
    question_description: The host that runs its VM. On OpenShift Virtualization a Node, and on vSphere an ESXi host.
    <<: *text
  - variable: survey_node_gpu_model
    question_name: GPU model
    question_description: Such as L40S.
    <<: *text
  - variable: survey_node_gpu_count
    question_name: Number of GPUs
    type: integer
    required: false
    min: 1
    max: 64
  - variable: survey_node_gpu_addresses
    question_name: PCI addresses
    question_description: With commas between them, in place of a model and a number.
    <<: *text
  - variable: survey_node_mac
    question_name: MAC address
    question_description: Required for bare metal. A VM's is otherwise derived from its FQDN.
    <<: *text
  - variable: survey_node_name
    question_name: Name in the cluster
    question_description: The FQDN, unless the site uses short names.
    <<: *text
  - variable: survey_node_intent
    question_name: Intent
    question_description: Picks the node's recipe.
    choices: [inference, training]
    <<: *choice

# None has a default: AWX would send it as an extra variable, which overrides the inventory.
__awx_gpu_questions:
  - variable: gpu_sharing_mode
    question_name: GPU sharing
    question_description: Unanswered, the inventory decides.
    choices: [none, time-slicing, mps, mig]
    <<: *choice
  - variable: gpu_sharing_replicas
    question_name: Pods for each GPU
    question_description: For time-slicing and mps.
    type: integer
    required: false
    min: 1
    max: 1024
  - variable: gpu_sharing_profile
    question_name: MIG profile
    question_description: For mig, such as 1g.10gb.
    type: text
    required: false
  - variable: gpu_tenancy_mode
    question_name: Tenancy
    question_description: For the whole cluster. Unanswered, the inventory decides.
    choices: [audit, protect, enforce]
    <<: *choice
  - variable: recipes_tuning
    question_name: Apply the recipe's kernel tuning
    question_description: It reboots the nodes concerned. Unanswered, the inventory decides.
    choices: ["false", "true"]
    <<: *choice

__awx_health_questions:
  - variable: gpu_health_level
    question_name: Test the free cards under load
    question_description: long can take 90 minutes. Unanswered, the inventory decides.
    choices: [quick, medium, long]
    <<: *choice

__awx_machine_questions:
  - variable: bare_metal_install
    question_name: Servers to install
    question_description: Their disks are OVERWRITTEN. Name each, with commas between them.
    type: text
    required: false
    max: 4096
  - variable: passthrough_vm_boot_kept_disk
    question_name: Boot a kept disk of another or an unknown release
    choices: ["false", "true"]
    <<: *choice
  - variable: passthrough_vm_apply_drift
    question_name: Drain and restart the VMs that differ from the inventory
    choices: ["false", "true"]
    <<: *choice
  - &discard_data
    variable: node_remove_discard_data
    question_name: Discard the drained nodes' local data
    question_description: Local volumes, emptyDir data and pods that nothing recreates. Unanswered, the inventory decides.
    choices: ["false", "true"]
    <<: *choice

__awx_stack_questions:
  - variable: stack_node_selector
    question_name: Node selector
    question_description: As for oc get nodes -l. Empty means all nodes that have a GPU.
    <<: *text
  - variable: stack_state
    question_name: State
    question_description: absent takes off what the collection has installed. Unanswered, the inventory decides.
    choices: [present, absent]
    <<: *choice

__awx_diagnosis_questions:
  - variable: diagnosis_bundle
    question_name: Support bundle
    question_description: A path on a volume that is mounted into the job. Any other file vanishes with the job.
    <<: *text

__awx_upgrade_check_questions:
  - variable: upgrade_check_version
    question_name: OpenShift version
    question_description: Such as 4.22 or 4.22.3. Empty means the newest that the cluster recommends.
    <<: *text

__awx_repair_questions:
  - variable: repair_nodes
    question_name: Nodes to repair
    <<: &names
      question_description: With commas between them. Describe a node below only if the inventory lacks it.
      type: text
      required: true
      min: 1
      max: 4096
  - variable: repair_action
    question_name: Action
    question_description: auto is what the verdict calls for. maintenance drains and powers off until the next repair.
    choices: [auto, reboot, maintenance]
    default: auto
    <<: *choice
  - *discard_data

__awx_removal_questions:
  - variable: node_remove_nodes
    question_name: Nodes to remove
    <<: *names
  - variable: node_remove_delete_disk
    question_name: Delete the VMs' disks
    choices: ["false", "true"]
    default: "false"
    <<: *choice
  - *discard_data
  - variable: node_remove_allow_not_ready
    question_name: Remove nodes that are not Ready
    question_description: Nothing then confirms that their pods have stopped. Unanswered, the inventory decides.
    choices: ["false", "true"]
    <<: *choice
