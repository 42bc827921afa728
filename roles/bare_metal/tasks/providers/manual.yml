---
- name: Say which machine someone must boot
  gpufleet.openshift._settle:
    notes:
      - >-
        Boot the machine with the MAC {{ __bare_metal_node.mac }} as {{ __bare_metal_node.fqdn }}
        ({{ __bare_metal_node.ip }}), from the ISO that `oc adm node-image create` makes or from its kept disk.
        The join waits for it.
  run_once: false
  when:
    - gpufleet_stage.goal == 'installed' and gpufleet_step.phase == 'run'
    - not (__bare_metal_node.presence.registered or __bare_metal_node.presence.asking)

- name: Say which machine someone must switch off
  gpufleet.openshift._settle:
    notes:
      - >-
        Switch off {{ __bare_metal_node.fqdn }} (MAC {{ __bare_metal_node.mac }}) once it is drained.
        Its Node is deleted when it is no longer Ready.
  run_once: false
  when: gpufleet_stage.goal == 'powered_off' and gpufleet_step.phase == 'run' and __bare_metal_node.presence.registered
