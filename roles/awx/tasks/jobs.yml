---
- name: Create the job templates
  awx.awx.job_template:
    name: "{{ awx_name }}: {{ item }}"
    description: "{{ __awx_templates[item].description }}"
    organization: "{{ awx_organization }}"
    project: "{{ awx_name }}: playbooks"
    playbook: "{{ [awx_playbook_dir, __awx_templates[item].playbook] | path_join | normpath }}"
    job_type: "{{ __awx_templates[item].job_type | default('run') }}"
    inventory: "{{ awx_name }}"
    execution_environment: "{{ awx_name }}"
    # An empty list would detach the credentials that were attached by hand.
    credentials: "{{ __awx_attached if awx_credentials else omit }}"
    diff_mode: true
    survey_enabled: true
    survey_spec: {name: "", description: "", spec: "{{ __awx_templates[item].questions }}"}
  loop: "{{ __awx_templates | list }}"
  vars:
    __awx_for_all: "{{ awx_credentials | selectattr('templates', 'undefined') | map(attribute='name') | list }}"
    __awx_for_this: >-
      {{ awx_credentials | selectattr('templates', 'defined') | selectattr('templates', 'contains', item)
      | map(attribute='name') | list }}
    __awx_attached: "{{ __awx_for_all + __awx_for_this }}"
  register: __awx_result
  changed_when: __awx_result is changed or __awx_comes_later
  failed_when: __awx_result is failed and not __awx_comes_later

# AWX hands a workflow's answers to each of its jobs.
- name: Create the workflow
  awx.awx.workflow_job_template:
    name: "{{ __awx_workflow }}"
    description: Adds GPU nodes once their plan has been approved.
    organization: "{{ awx_organization }}"
    survey_enabled: true
    survey_spec: {name: "", description: "", spec: "{{ __awx_templates.add.questions }}"}
  register: __awx_workflow_result

- name: Add the workflow's steps
  # In check mode there is no id for what is yet to be created.
  when: (__awx_result.results + [__awx_workflow_result]) | selectattr('id', 'undefined') | list | length == 0
  block:
    # AWX starts every step that has no parent. So `add` gets its template last, once it is behind the approval.
    - name: Add the steps plan and verify
      awx.awx.workflow_job_template_node:
        workflow: "{{ __awx_workflow }}"
        organization: "{{ awx_organization }}"
        identifier: "{{ item }}"
        unified_job_template: "{{ awx_name }}: {{ item }}"
        lookup_organization: "{{ awx_organization }}"
      loop: [plan, verify]

    - name: Add the approval
      awx.awx.workflow_job_template_node:
        workflow: "{{ __awx_workflow }}"
        organization: "{{ awx_organization }}"
        identifier: approval
        approval_node: >-
          {{ {'name': awx_name ~ ': approve the plan', 'timeout': awx_approval_timeout | int} }}

    - name: Link each step to the next on success
      awx.awx.workflow_job_template_node:
        workflow: "{{ __awx_workflow }}"
        organization: "{{ awx_organization }}"
        identifier: "{{ item.step }}"
        success_nodes: ["{{ item.next }}"]
      loop:
        - {step: add, next: verify}
        - {step: approval, next: add}
        - {step: plan, next: approval}
      register: __awx_link
      failed_when:
        - __awx_link is failed
        - not (ansible_check_mode and __awx_link.msg is search(__awx_not_found))

    - name: Give the step add its template
      awx.awx.workflow_job_template_node:
        workflow: "{{ __awx_workflow }}"
        organization: "{{ awx_organization }}"
        identifier: add
        unified_job_template: "{{ awx_name }}: add"
        lookup_organization: "{{ awx_organization }}"
