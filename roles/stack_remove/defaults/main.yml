---
stack_remove_timeout: 600
