---
# The steps act on the play's batch, and a caller's `rescue` keeps failed hosts in it.
- name: The node has come this far
  ansible.builtin.set_fact:
    __node_remove_reached: "{{ __node_remove_next }}"

- name: No node that has failed is still in the play # noqa: run-once[task]
  ansible.builtin.fail:
    msg: >-
      A node has failed, and a `rescue` around this role keeps it in the play, so the removal stops before
      {{ __node_remove_next }}. Use `always` in place of `rescue` to let the other nodes go on.
  when: >-
    ansible_play_batch | map('extract', hostvars) | map(attribute='__node_remove_reached', default='')
    | reject('eq', __node_remove_next) | list | length > 0
  run_once: true
