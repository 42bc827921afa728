---
__awx_templates:
  plan:
    playbook: plan.yml
    description: Shows what adding the nodes would change, and changes nothing.
    questions: "{{ __awx_node_questions + __awx_gpu_questions + __awx_health_questions + __awx_machine_questions }}"
  add:
    playbook: site.yml
    description: Takes the nodes to a passed GPU test.
    questions: "{{ __awx_node_questions + __awx_gpu_questions + __awx_health_questions + __awx_machine_questions }}"
  stack plan:
    playbook: stack.yml
    job_type: check
    description: Shows what setting up the cluster's own GPU nodes would change, and changes nothing.
    questions: "{{ __awx_stack_questions + __awx_gpu_questions + __awx_health_questions }}"
  stack:
    playbook: stack.yml
    description: Finds the cluster's GPU nodes, and takes them to a passed GPU test.
    questions: "{{ __awx_stack_questions + __awx_gpu_questions + __awx_health_questions }}"
  verify:
    playbook: verify.yml
    description: Tests the GPU nodes again.
    questions: "{{ __awx_node_questions + __awx_health_questions }}"
  diagnose:
    playbook: diagnose.yml
    description: Finds the first broken link, with evidence and remedy.
    questions: "{{ __awx_node_questions + __awx_diagnosis_questions }}"
  upgrade check:
    playbook: upgrade_check.yml
    description: Says whether the GPUs would survive an upgrade of OpenShift, and changes nothing.
    questions: "{{ __awx_upgrade_check_questions }}"
  repair plan:
    playbook: repair.yml
    job_type: check
    description: Shows what repairing the named nodes would do, and changes nothing.
    questions: "{{ __awx_repair_questions + __awx_node_questions }}"
  repair:
    playbook: repair.yml
    description: Drains the named nodes, reboots them or swaps their bad cards, and tests them.
    questions: "{{ __awx_repair_questions + __awx_node_questions }}"
  remove:
    playbook: remove.yml
    description: Drains the named nodes and takes them out of the cluster, DHCP and DNS.
    questions: "{{ __awx_removal_questions + __awx_node_questions }}"

__awx_workflow: "{{ awx_name }}: plan, approve, add, verify"

# In check mode nothing was created, so awx.awx cannot find what a later object refers to.
__awx_not_found: returned 0 items|was not found|Could not find
__awx_comes_later: "{{ ansible_check_mode and __awx_result.msg | default('') is search(__awx_not_found) }}"
