---
# A run that diagnoses its own failures always asks the cluster.
__diagnosis_from: "{{ diagnosis_from | default('', true) | trim if gpufleet_step.goal == 'asked' else '' }}"
__diagnosis_source: "{{ __diagnosis_from | expanduser | realpath if __diagnosis_from else '' }}"
