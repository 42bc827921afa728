---
# What a user's own tasks find if the stage had no work.
entitlement_result: {changed: false, skipped: true}
