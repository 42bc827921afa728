---
preflight_cluster_domain: ""
preflight_cluster_id: ""
