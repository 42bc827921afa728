---
report_dir: ""
report_kind: run
