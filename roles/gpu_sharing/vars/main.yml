---
# What a user's own tasks find if the stage had no work.
gpu_sharing_result: {changed: false, skipped: true}
