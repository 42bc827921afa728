---
diagnosis_bundle: ""
