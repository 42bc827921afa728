"""A cluster of a few objects with no controllers, for states that are hard to reach on a server."""

import itertools

from plugins.module_utils.kube.client import Cluster
from plugins.module_utils.kube.merging import merge

uids = itertools.count()


class FakeCluster(Cluster):
    """`on_write` plays the controllers. Selectors are ignored."""

    def __init__(self, *objects, on_write=lambda verb, item: None):
        self.objects, self.writes, self.on_write = [], [], on_write
        self.add(*objects)

    def add(self, *objects):
        for item in objects:
            item["metadata"].setdefault("uid", str(next(uids)))
            item["metadata"].setdefault("resourceVersion", "1")
            self.objects.append(item)

    def _wrote(self, verb, item):
        self.writes.append(f"{verb} {item['kind']}")
        self.on_write(verb, item)

    def pages(self, kind, namespace=None, whole=False, **_selectors):
        found = [item for item in self.objects if item["kind"] == kind.name]
        found = [item for item in found if namespace in (None, item["metadata"].get("namespace"))]
        yield {"metadata": {"resourceVersion": ""}, "items": found}

    def get(self, kind, name, namespace=None):
        return next((item for item in self.items(kind, namespace) if item["metadata"]["name"] == name), None)

    def request(self, method, path):
        assert (method, path.startswith("/apis/resource.k8s.io")) == ("GET", True)
        return {"versions": [{"version": "v1"}]}

    def serves(self, kind):
        return True

    def create(self, kind, item, dry_run=False):
        self.add(item)
        self._wrote("create", item)

    def patch(self, kind, item, changes, subresource="", dry_run=False):
        item.update(merge(item, changes))
        self._wrote("patch", item)

    def delete(self, kind, item):
        self.objects.remove(item)
        self._wrote("delete", item)
