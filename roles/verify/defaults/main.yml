---
verify_entitlement_warn_days: 30
