---
# What a user's own tasks find if the stage had no work.
amd_operator_result: {changed: false, skipped: true}
