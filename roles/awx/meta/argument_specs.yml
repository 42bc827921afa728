---
argument_specs:
  main:
    short_description: Sets AWX up to plan, add, verify, diagnose and remove GPU nodes.
    description: Creates the projects, inventory, credential types, job templates and workflow. It needs awx.awx.
    options:
      awx_connection:
        description: The connection options of awx.awx's modules. Empty uses the CONTROLLER_* variables.
        type: raw
        default: {}
        no_log: true
      awx_organization:
        description: The organization that owns everything. It must exist.
        type: str
        default: Default
      awx_name:
        description: The start of every object's name.
        type: str
        default: GPU nodes
      awx_image:
        description: The image built from execution-environment.yml. Required.
        type: str
        default: ""
      awx_image_credential:
        description: The name of a Container Registry credential.
        type: str
        default: ""
      awx_project_url:
        description: The git repository with the playbooks. Required.
        type: str
        default: ""
      awx_project_branch:
        description: Its branch or tag. Use the one that the image was built from.
        type: str
        default: ""
      awx_project_credential:
        description: The name of its Source Control credential.
        type: str
        default: ""
      awx_playbook_dir:
        description: The playbooks' folder in that repository.
        type: str
        default: playbooks
      awx_inventory_url:
        description: The git repository with the inventory. Required.
        type: str
        default: ""
      awx_inventory_branch:
        description: Its branch or tag.
        type: str
        default: ""
      awx_inventory_credential:
        description: The name of its Source Control credential.
        type: str
        default: ""
      awx_inventory_path:
        description: The inventory's file or folder in that repository.
        type: str
        default: inventory.yml
      awx_credentials:
        description: The jobs' credentials, each with name and type, and perhaps inputs and templates.
        type: raw
        default: []
        no_log: true
      awx_update_secrets:
        description: Send the credentials' secrets again. AWX cannot tell whether they differ.
        type: bool
        default: false
      awx_approval_timeout:
        description: Seconds that the workflow waits for its approval. 0 is no limit.
        type: int
        default: 86400
