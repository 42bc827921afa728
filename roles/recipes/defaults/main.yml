---
recipes_paths: []
recipes_apply: false
recipes_check: true
recipes_tuning: false
recipes_pool: ""
recipes_move_existing_nodes: false
