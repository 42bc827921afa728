---
awx_connection: {}
awx_organization: Default
awx_name: GPU nodes

awx_image: ""
awx_image_credential: ""

awx_project_url: ""
awx_project_branch: ""
awx_project_credential: ""
awx_playbook_dir: playbooks

awx_inventory_url: ""
awx_inventory_branch: ""
awx_inventory_credential: ""
awx_inventory_path: inventory.yml

awx_credentials: []
awx_update_secrets: false
awx_approval_timeout: 86400
