"""The machines: boots each running VM or server into a kubelet, and serves pod logs and exec for every node.

A machine gets as far as its causes allow: a disk, an Ignition for this cluster, a lease from the real DHCP server and a
name from the real DNS server. A disk that has booted before keeps its name and certificates, needs only its address,
and registers again if its Node is gone. What stops a machine is in log/console.log. Fault `no-serving-certificate`:
the nodes that were there all along have none.
"""

from __future__ import annotations

import base64
import json
import time
import xml.etree.ElementTree as ET
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from lab.api import Object
from lab.containers import reset_cards
from lab.kubelet import Kubelet
from lab.kubelet_exec import serve_exec
from lab.nodes import KUBELET_PORT, devices_of, ready_condition, record_devices, record_slots
from lab.openshift import IGNITION_SOURCE
from lab.servers.bind import ask
from lab.servers.dhcp_client import request_lease
from lab.servers.guests import posted
from lab.servers.libvirt import Guest, Hypervisor
from lab.standins import https
from lab.standins.base import StandIn, is_ready, name_of
from lab.standins.workloads import log_file

SECONDS_BETWEEN_LOOKS, BOOTS_AT_ONCE = 1, 8


class BootFailure(Exception):
    pass


def _address_of(node: Object) -> str:
    return str(node["status"]["addresses"][0]["address"])


class Machines(StandIn):
    kinds = ("CertificateSigningRequest", "Node", "Pod")

    def prepare(self) -> None:
        self._kubelets: dict[str, Kubelet] = {}  # by MAC
        self._disks: dict[str, tuple[int, int]] = {}  # by MAC, the disk that its kubelet is on
        self._established: dict[str, Path] = {}  # serving identity by address
        self._complaints: dict[str, str] = {}
        self._running: set[str] = set()
        self._runs: dict[str, str] = {}  # by MAC
        self._domains: dict[str, tuple[str | None, list[ET.Element]]] = {}  # by hypervisor, with the events until then
        self._looked_at = 0.0
        https.serve(KUBELET_PORT, self._identity_at, self._answer, upgrade=self._exec)
        self._plug_in_established_nodes()

    def reconcile(self) -> None:
        if time.monotonic() - self._looked_at > SECONDS_BETWEEN_LOOKS:
            self._look_at_hypervisors()
            self._looked_at = time.monotonic()
        for mac in self._running & self._kubelets.keys():
            self._kubelets[mac].step(self.view.get)
        self._plug_in_established_nodes()

    def _plug_in(self, address: str) -> None:
        self.cluster.sandbox.ip(f"address replace {address}/32 dev lo")

    def _plug_in_established_nodes(self) -> None:
        known = self._established.keys() | {kubelet.address for kubelet in self._kubelets.values()}
        for node in self.view.all("Node"):
            if (address := _address_of(node)) not in known:
                self._plug_in(address)
                self._established[address] = self.cluster.authority.issue(name_of(node), hosts=[address])

    def _guests_of(self, hypervisor: Hypervisor) -> list[Guest]:
        """Runs virsh only after an event, since a call costs more than a round of all stand-ins."""
        events = hypervisor.events()
        if events is None or events != self._domains.get(hypervisor.name, (None,))[0]:
            self._domains[hypervisor.name] = (events, hypervisor.running_domains())
        return [hypervisor.guest(domain) for domain in self._domains[hypervisor.name][1]]

    def _look_at_hypervisors(self) -> None:
        guests = {g.mac: g for hypervisor in Hypervisor.all(self.cluster.sandbox) for g in self._guests_of(hypervisor)}
        guests |= {guest.mac: guest for guest in posted(self.folder)}
        # One that was stopped and started between two looks has rebooted all the same.
        for mac in [mac for mac in self._running if mac not in guests or guests[mac].run != self._runs[mac]]:
            self._set_power(mac, False)
        self._runs = {mac: guest.run for mac, guest in guests.items()}
        with ThreadPoolExecutor(BOOTS_AT_ONCE) as pool:
            boots = {mac: pool.submit(self._boot, guest) for mac, guest in guests.items() if mac not in self._running}
        for mac, guest in guests.items():
            try:
                if mac in boots:
                    boots[mac].result()
                if devices_of(self.folder, self._kubelets[mac].name) != guest.devices:
                    record_devices(self.folder, self._kubelets[mac].name, guest.devices)
                if mac not in self._running:
                    record_slots(self.folder, self._kubelets[mac].name, guest.slots)
                    reset_cards(self.folder, self._kubelets[mac].name)
                    self._set_power(mac, True)
            except BootFailure as failure:
                self._complain(guest, str(failure))

    def _set_power(self, mac: str, on: bool) -> None:
        (self._running.add if on else self._running.remove)(mac)
        node = self.view.get("Node", self._kubelets[mac].name)
        if on:
            self._kubelets[mac].restart()
        elif node and is_ready(node):
            self.api.set_status(node, {"conditions": [ready_condition(False)]})

    def _complain(self, guest: Guest, text: str) -> None:
        if self._complaints.get(guest.mac) != text:
            self._complaints[guest.mac] = text
            with open(self.folder / "log/console.log", "a") as console:
                print(f"{guest.name}: {text}", file=console)

    def _boot(self, guest: Guest) -> None:
        if not guest.disk or not guest.disk.is_file():
            raise BootFailure("no bootable device")
        lease = request_lease(self.cluster.sandbox, guest.mac, seconds=2)
        if lease is None:
            raise BootFailure("no DHCP lease")
        disk = (guest.disk.stat().st_ino, guest.disk.stat().st_mtime_ns)
        if self._disks.get(guest.mac) == disk:
            if lease.ip != self._kubelets[guest.mac].address:
                raise BootFailure(f"its certificates are not for {lease.ip}")
            return
        if not self._is_for_this_cluster(guest.ignition):
            raise BootFailure("its Ignition does not lead to this cluster")
        names = ask(self.cluster.sandbox, lease.ip, "PTR", lease.dns_servers[0])
        if lease.host_name and not names:
            raise BootFailure(f"DNS has no name for {lease.ip}")
        self._plug_in(lease.ip)
        name = guest.host_name or lease.host_name or [*names, "localhost.localdomain"][0]
        self._kubelets[guest.mac], self._disks[guest.mac] = Kubelet(self.cluster, name, lease.ip), disk

    def _is_for_this_cluster(self, text: str | None) -> bool:
        try:
            ignition = json.loads(text or "")["ignition"]
            authority = ignition["security"]["tls"]["certificateAuthorities"][0]["source"].partition("base64,")[2]
            trusted = base64.b64decode(authority) == self.cluster.authority.certificate.read_bytes()
            return bool(trusted and ignition["config"]["merge"][0]["source"] == IGNITION_SOURCE)
        except (ValueError, LookupError):
            return False

    def _identity_at(self, address: str) -> Path | None:
        for kubelet in list(self._kubelets.values()):
            if kubelet.address == address:
                return kubelet.serving_identity
        return None if "no-serving-certificate" in self.settings.faults else self._established.get(address)

    def _exec(self, request: BaseHTTPRequestHandler) -> None:
        match request.path.partition("?")[0].split("/")[1:]:
            # Not from the view, which may lag behind what the caller has seen.
            case ["exec", namespace, name, _container] if pod := self.api.get("Pod", name, namespace):
                serve_exec(request, self.folder, pod, self.view.pods_on(pod["spec"]["nodeName"]))
            case _:
                request.send_error(404)

    def _answer(self, url: str) -> https.Answer:
        match url.partition("?")[0].split("/")[1:]:
            case ["healthz"]:
                return 200, "ok"
            case ["containerLogs", namespace, name, _container] if pod := self.view.get("Pod", name, namespace):
                file = log_file(self.folder, pod)
                return 200, file.read_text() if file.exists() else ""
        return 404, "not found"
