"""An HTTP server with a boot image, and the ConfigMap that names it. The image is a real qcow2, and empty."""

from __future__ import annotations

import gzip
import hashlib
import json
import sys

from lab import site
from lab.api import manifest
from lab.openshift import MCO_NAMESPACE, OpenShift
from lab.sandbox import Sandbox

SERVICE = "image-mirror"
PORT = 8080
FILE_NAME = "rhcos-qemu.qcow2.gz"
KUBEVIRT_IMAGE = f"registry.example.com/release/rhcos@sha256:{hashlib.sha256(b'kubevirt').hexdigest()}"


class ImageMirror:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.file = sandbox.folder / SERVICE / FILE_NAME
        self.url = f"http://{site.SERVICES}:{PORT}/{FILE_NAME}"

    def start(self, cluster: OpenShift | None = None) -> None:
        self.file.parent.mkdir()
        plain = self.file.with_suffix("")
        self.sandbox.run(["qemu-img", "create", "-f", "qcow2", plain, "16G"])
        self.file.write_bytes(gzip.compress(plain.read_bytes()))
        # http.server would first look its own name up, in a DNS that may not run yet.
        serve = (
            "import functools, http.server, socketserver, sys;"
            "handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=sys.argv[1]);"
            f"server = socketserver.ThreadingTCPServer(('{site.SERVICES}', {PORT}), handler);"
            "print('listening', flush=True); server.serve_forever()"
        )
        self.sandbox.start(SERVICE, [sys.executable, "-c", serve, self.file.parent])
        self.sandbox.wait_until(SERVICE, lambda: "listening" in self.sandbox.log(SERVICE))
        if cluster:
            artifact = {"release": cluster.release.rhcos, "formats": {"qcow2.gz": {"disk": self.disk()}}}
            architectures = {name: {"artifacts": {"qemu": artifact}} for name in ("x86_64", "aarch64")}
            architectures["x86_64"]["images"] = {"kubevirt": {"digest-ref": KUBEVIRT_IMAGE}}
            stream = json.dumps({"stream": "rhcos", "architectures": architectures})
            cluster.api.create(manifest("ConfigMap", "coreos-bootimages", MCO_NAMESPACE, data={"stream": stream}))

    def disk(self) -> dict[str, str]:
        """The image's entry in the stream."""
        packed = self.file.read_bytes()
        return {
            "location": self.url,
            "sha256": hashlib.sha256(packed).hexdigest(),
            "uncompressed-sha256": hashlib.sha256(gzip.decompress(packed)).hexdigest(),
        }

    def downloads(self) -> int:
        return self.sandbox.log(SERVICE).count('"GET ')
