---
smoke_test_image: ""
smoke_test_amd_image: ""
smoke_test_namespace: gpufleet
smoke_test_force: false
smoke_test_timeout: 600
