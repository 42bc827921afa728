---
node_join_timeout: 1800
