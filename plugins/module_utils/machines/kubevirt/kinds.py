"""The kinds of object that a VM on OpenShift Virtualization involves."""

from __future__ import annotations

from ...kube.kinds import Kind

VM = Kind("kubevirt.io/v1", "VirtualMachine", "virtualmachines", True)
VMI = Kind("kubevirt.io/v1", "VirtualMachineInstance", "virtualmachineinstances", True)
DATA_VOLUME = Kind("cdi.kubevirt.io/v1beta1", "DataVolume", "datavolumes", True)
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", True)
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses", False)
NETWORK = Kind("k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition", "network-attachment-definitions", True)
# Each version, the newest first, with the place of its permittedHostDevices.
HYPER_CONVERGED = {
    Kind("hco.kubevirt.io/v1", "HyperConverged", "hyperconvergeds", True): ("spec", "virtualization"),
    Kind("hco.kubevirt.io/v1beta1", "HyperConverged", "hyperconvergeds", True): ("spec",),
}
