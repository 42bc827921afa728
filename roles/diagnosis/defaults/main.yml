---
diagnosis_bundle: ""
diagnosis_from: ""
