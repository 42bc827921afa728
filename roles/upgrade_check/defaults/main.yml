---
upgrade_check_version: ""
