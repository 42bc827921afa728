"""The layouts of `oc adm must-gather` and `oc adm inspect`, of NVIDIA's must-gather, and of AMD's techsupport dump.

A must-gather has one folder for each image, and an image may have run `inspect` several times, so files are known by
the end of their path.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ....kube.kinds import CLUSTER_POLICY, EVENT, NODE, POD, Kind, Object
from ....kube.objects import dig, name_of
from ..times import TIME, seconds_of
from .descriptions import described_events, described_node, descriptions
from .documents import objects_in
from .files import File

_INSPECTED = re.compile(
    r"/(?:cluster-scoped-resources|namespaces/(?P<namespace>[^/]+))/(?P<group>[^/]+)/(?P<plural>[^/.]+)"
    r"(?P<one>/[^/]+)?\.(?:yaml|json)$"
)
_INSPECTED_POD = re.compile(r"/namespaces/(?P<namespace>[^/]+)/pods/([^/]+)/\2\.yaml$")
_INSPECTED_LOG = re.compile(
    r"/namespaces/([^/]+)/pods/([^/]+)/([^/]+)(?:/\3)?/logs/(current|previous)(?:\.insecure)?\.log$"
)
# NVIDIA's and AMD's scripts save all of a pod's containers in one file, and only NVIDIA's marks each line.
_NVIDIA_LOG = re.compile(r"/gpu_(?:operand_pod_(.+?)|operator_pod)(\.previous)?\.log$")
_AMD_LOG = re.compile(r"/[a-z0-9-]+_([a-z0-9.-]+?)(_previous)?\.txt$")
_AMD_OBJECTS = re.compile(r"/([a-z]+?)s?\.(?:json|yaml)$")
_NVIDIA_OBJECTS = {
    "gpu_operand_pods.yaml": "pods",
    "gpu_operator_pod.yaml": "pods",
    "gpu_operand_ds.yaml": "daemonsets",
    "cluster_policy.yaml": "clusterpolicies",
    "cluster_policy.missing": "clusterpolicies",
    "nvidiadrivers.yaml": "nvidiadrivers",
    "openshift_version.yaml": "clusterversions",
}
_OPERATOR = "gpu-operator"


class MustGather:
    names: Sequence[str] = ()
    checked: Sequence[str] = ()
    findings: Sequence[Object] = ()

    def __init__(self, path: str, files: Mapping[str, File]) -> None:
        self.path, self._files = path, files
        # By plural: each file, with the API group and the namespace that its place stands for.
        self._places: dict[str, list[tuple[File, str | None, str | None]]] = defaultdict(list)
        self._logs: dict[tuple[str, ...], File] = {}
        self._read: dict[Kind, tuple[list[Object], set[str | None]]] = {}
        # Why a file of objects could not be read.
        self.damage: list[str] = []
        for name, file in files.items():
            self._index(name, file)
        self.time = self._time()

    def _index(self, name: str, file: File) -> None:
        base = name.rpartition("/")[2]
        if match := _INSPECTED_LOG.search(name):
            key = (*match.groups()[:3], match[4])
            # The insecure log is what `inspect` read after the other had failed.
            self._logs[key] = file if "insecure" in base else self._logs.get(key, file)
        elif match := _INSPECTED_POD.search(name):
            self._places["pods"].append((file, "core", match["namespace"]))
        elif match := _INSPECTED.search(name):
            self._places[match["plural"]].append((file, match["group"], match["namespace"]))
        elif base in _NVIDIA_OBJECTS:
            self._places[_NVIDIA_OBJECTS[base]].append((file, None, None))
        elif match := _NVIDIA_LOG.search(name) or _AMD_LOG.search(name):
            self._logs[match[1] or _OPERATOR, "previous" if match[2] else "current"] = file
        elif match := _AMD_OBJECTS.search(name):
            self._places[f"{match[1]}s"].append((file, None, None))

    def _described(self, kind: Kind) -> Iterator[Object]:
        """NVIDIA's script has nodes and events only as `oc describe` prints them."""
        pattern, files = r"/gpu_nodes\.descr$" if kind == NODE else r"/gpu_operand_(pod|ds)_.*\.descr$", self._files
        for name in (name for name in files if kind in (NODE, EVENT) and re.search(pattern, name)):
            for fields in descriptions(files[name].text()):
                about = "DaemonSet" if "/gpu_operand_ds_" in name else "Pod"
                yield from [described_node(fields)] if kind == NODE else described_events(fields, about, self.time)

    def _load(self, kind: Kind) -> tuple[list[Object], set[str | None]]:
        """Its objects, and the namespaces whose list is there. A damaged file leaves none whole."""
        if kind not in self._read:
            objects, group = list(self._described(kind)), kind.api_version.rpartition("/")[0] or "core"
            listed: set[str | None] = set()
            is_damaged = False
            for file, own, namespace in self._places.get(kind.plural, ()):
                try:
                    items = objects_in(file.text()) if own in (None, group) else None
                except ValueError as error:
                    name = next(name for name, each in self._files.items() if each is file)
                    self.damage.append(f"{name.lstrip('/')} is damaged: {error}")
                    items, is_damaged = None, True
                if items is not None:
                    objects += [item for item in items if item.get("kind", kind.name) == kind.name]
                    listed.add(namespace if own or kind not in (POD, EVENT) else "")
            listed |= {item["metadata"].get("namespace") for item in objects}
            self._read[kind] = objects, set() if is_damaged else listed
        return self._read[kind]

    def _time(self) -> float:
        """From the collector's own note, or else the latest time that a node or a pod shows."""
        notes = (file.text()[:100] for name, file in self._files.items() if name.endswith("/timestamp"))
        if noted := list(filter(None, map(seconds_of, notes))):
            return min(noted)
        states = str([[item.get("status"), item["metadata"]] for kind in (NODE, POD) for item in self.objects(kind)])
        written = max((file.time for file in self._files.values()), default=0)
        # Copying the files may have made them newer.
        return min(written, max(filter(None, (seconds_of(own[0]) for own in TIME.finditer(states))), default=written))

    @property
    def is_empty(self) -> bool:
        return not any(map(self.objects, (NODE, POD, CLUSTER_POLICY)))

    def objects(self, kind: Kind) -> list[Object]:
        return self._load(kind)[0]

    def is_whole(self, kind: Kind, namespace: str | None, labels: str | None) -> bool:
        """The operators' resources are collected from all namespaces or from none, and pods only from some."""
        listed = self._load(kind)[1]
        if namespace is None:
            return bool(listed) and kind not in (POD, EVENT)
        return namespace in listed

    def log(self, namespace: str, pod: str, container: str, previous: bool) -> str | None:
        run = "previous" if previous else "current"
        if file := self._logs.get((namespace, pod, container, run)):
            return file.text()
        is_operator = any(
            dig(own, "metadata", "labels", "app") == _OPERATOR for own in self.objects(POD) if name_of(own) == pod
        )
        if not (file := self._logs.get((pod, run)) or (self._logs.get((_OPERATOR, run)) if is_operator else None)):
            return None
        text, mark = file.text(), f"[pod/{pod}/{container}] "
        if f"[pod/{pod}/" not in text:
            return text
        return "\n".join(line.removeprefix(mark) for line in text.splitlines() if line.startswith(mark))
