---
__nvidia_operator_driver:
  version: "{{ nvidia_operator_driver_version }}"
  repository: "{{ nvidia_operator_driver_repository }}"
  image: "{{ nvidia_operator_driver_image }}"
  kernel_module_type: "{{ nvidia_operator_kernel_module_type }}"
# What a user's own tasks find if the stage had no work.
nvidia_operator_result: {changed: false, skipped: true}
