---
scenario:
  test_sequence: [destroy, create, prepare, converge, idempotence, side_effect, converge, idempotence, verify, destroy]
