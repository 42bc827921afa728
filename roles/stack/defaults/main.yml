---
stack_state: present
stack_node_selector: ""
