"""ResourceSlices, classes and claims, shaped as NVIDIA's and AMD's DRA drivers publish them in resource.k8s.io/v1."""

from plugins.module_utils.gpu.dra import DraGpus
from plugins.module_utils.kube.dra.reader import Dra

API = "resource.k8s.io/v1"
NVIDIA, AMD, MIG = "gpu.nvidia.com", "gpu.amd.com", "mig.nvidia.com"
H100, L40S = "NVIDIA H100 80GB HBM3", "NVIDIA L40S"
_MEMORY = {H100: "81559Mi", L40S: "46068Mi"}
# By profile: NVML's id, the memory slices that it covers, its multiprocessors and its memory.
_PROFILES = {"1g.10gb": (19, 1, 16, "9984Mi"), "3g.40gb": (9, 4, 60, "40448Mi")}


def _values(**amounts):
    return {name: {"value": str(amount)} for name, amount in amounts.items()}


def _strings(**texts):
    return {name: {"string": text} for name, text in texts.items()}


def _bus(index):
    return {"resource.kubernetes.io/pciBusID": {"string": f"0000:{0x18 + index:02x}:00.0"}}


def _of_card(index, product):
    is_hopper = product == H100
    return {
        **_strings(productName=product, brand="Nvidia", architecture="Hopper" if is_hopper else "Ada Lovelace"),
        "cudaComputeCapability": {"version": "9.0.0" if is_hopper else "8.9.0"},
        "driverVersion": {"version": "580.65.6"},
        "cudaDriverVersion": {"version": "13.0.0"},
        **_bus(index),
    }


def _counters(start, size, multiprocessors, memory):
    slices = {f"memory-slice-{each}": 1 for each in range(start, start + size)}
    return _values(multiprocessors=multiprocessors, memory=memory, **slices)


def gpu(index, product=H100, **fields):
    attributes = {**_strings(type="gpu", uuid=f"GPU-{index:08x}"), **_of_card(index, product)}
    return {"name": f"gpu-{index}", "attributes": attributes, "capacity": _values(memory=_MEMORY[product]), **fields}


def mig(index, profile, start):
    number, _, multiprocessors, memory = _PROFILES[profile]
    return {
        "name": f"gpu-{index}-mig-{profile.replace('.', '')}-{number}-{start}",
        "attributes": {**_strings(type="mig", parentUUID=f"GPU-{index:08x}", profile=profile), **_of_card(index, H100)},
        "capacity": _values(multiprocessors=multiprocessors, memory=memory),
    }


def divisible_gpu(index):
    """With dynamic MIG: the card's counter set, and the card with each slice that could be cut from it."""
    name, whole = f"gpu-{index}-counter-set", _counters(0, 8, 132, _MEMORY[H100])
    devices = [gpu(index, consumesCounters=[{"counterSet": name, "counters": whole}])]
    for profile, starts in (("1g.10gb", range(7)), ("3g.40gb", (0, 4))):
        for start in starts:
            counters = _counters(start, *_PROFILES[profile][1:])
            devices += [mig(index, profile, start) | {"consumesCounters": [{"counterSet": name, "counters": counters}]}]
    return {"name": name, "counters": whole}, devices


def vfio(index):
    texts = _strings(type="vfio", uuid=f"{index:08x}", vendorID="0x10de", productName="GH100 [H100 SXM5 80GB]")
    return {
        "name": f"gpu-vfio-{index}",
        "attributes": texts | _bus(index),
        "capacity": _values(addressableMemory="8Gi"),
    }


def _amd_card(index):
    texts = _strings(deviceID="0x74a1", productName="AMD_Instinct_MI300X_OAM")
    return texts | _bus(index) | {"driverVersion": {"version": "6.12.12"}, "numaNode": {"int": 0}}


def amd_gpu(index, partition=None):
    """A whole MI300X, or one of its eight partitions."""
    number = index * 8 + (partition or 0)
    if partition is None:
        own, memory = _strings(type="amdgpu", partitionProfile="spx_nps1"), "196592Mi"
    else:
        own, memory = _strings(type="amdgpu-partition", partitionProfile="cpx_nps4"), "24574Mi"
    attributes = own | _amd_card(index)
    return {"name": f"gpu-{number}-{128 + number}", "attributes": attributes, "capacity": _values(memory=memory)}


def amd_modes(index, memory_in_use=None):
    """With the feature AutoPartition: the card's counter set, and a device for each mode that it can take."""
    name, one, devices = f"gpu-{index}-mutex", _values(**{"partition-mode": 1}), []
    for compute, memory, parts in (("cpx", "nps1", 8), ("cpx", "nps4", 8), ("dpx", "nps2", 2), ("spx", "nps1", 1)):
        kind = "amdgpu-partition" if parts > 1 else "amdgpu"
        device = {
            "name": f"gpu-{index}-{compute}-{memory}",
            "attributes": _strings(type=kind, computePartition=compute, memoryPartition=memory) | _amd_card(index),
            "capacity": _values(partitions=parts, memory="196592Mi"),
            "consumesCounters": [{"counterSet": name, "counters": one}],
            "allowMultipleAllocations": parts > 1,
        }
        conflict = {"key": "gpu.amd.com/memory-partition-conflict", "effect": "NoExecute"}
        devices.append(device if memory_in_use in (None, memory) else device | {"taints": [conflict]})
    return {"name": name, "counters": one}, devices


def resource_slice(node, devices, driver=NVIDIA, generation=1, of=1, part=0, **spec):
    pool = {"name": node, "generation": generation, "resourceSliceCount": of}
    return {
        "apiVersion": API,
        "kind": "ResourceSlice",
        "metadata": {"name": f"{node}-{driver}-{generation}-{part}"},
        "spec": {"driver": driver, "nodeName": node, "pool": pool, "devices": list(devices), **spec},
    }


def compute_domain_slice(node):
    kinds = ("channel", "daemon")
    devices = [{"name": f"{kind}-0", "attributes": _strings(type=kind) | {"id": {"int": 0}}} for kind in kinds]
    return resource_slice(node, devices, "compute-domain.nvidia.com")


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name, *expressions):
    spec = {"selectors": selectors(*expressions)}
    return {"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec}


def device_classes():
    def nvidia(name, kind, driver=NVIDIA):
        return device_class(name, f"device.driver == '{driver}' && device.attributes['{driver}'].type == '{kind}'")

    return [
        nvidia(NVIDIA, "gpu"),
        nvidia(MIG, "mig"),
        nvidia("vfio.gpu.nvidia.com", "vfio"),
        nvidia("compute-domain-daemon.nvidia.com", "daemon", "compute-domain.nvidia.com"),
        device_class(AMD, f"device.driver == '{AMD}'"),
    ]


def request(device_class=NVIDIA, name="gpu", **fields):
    return {"name": name, "exactly": {"deviceClassName": device_class, **fields}}


def claim(namespace, name, *requests, **devices):
    spec = {"devices": {"requests": list(requests) or [request()], **devices}}
    return {
        "apiVersion": API,
        "kind": "ResourceClaim",
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    }


def claim_template(namespace, name, *requests, **devices):
    made = claim(namespace, name, *requests, **devices)
    return made | {"kind": "ResourceClaimTemplate", "spec": {"spec": made["spec"]}}


def allocated(claim, node, devices, pods=(), driver=NVIDIA):
    """The claim as the scheduler leaves it."""
    first = claim["spec"]["devices"]["requests"][0]
    admin = {"adminAccess": True} if first.get("exactly", {}).get("adminAccess") else {}
    results = [{"request": first["name"], "driver": driver, "pool": node, "device": name, **admin} for name in devices]
    on_node = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]}
    users = [{"resource": "pods", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]} for pod in pods]
    allocation = {"devices": {"results": results}, "nodeSelector": on_node}
    metadata = claim["metadata"] | {"finalizers": ["resource.kubernetes.io/delete-protection"]}
    return claim | {"metadata": metadata, "status": {"allocation": allocation, "reservedFor": users}}


def gpus_in(*objects):
    """What the collection reads from a cluster that has these objects."""
    return DraGpus(Dra(lambda kind: [item for item in objects if item["kind"] == kind.name]))
