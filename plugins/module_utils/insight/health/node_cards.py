"""The verdicts for one vendor's cards in a node, from what the probe printed there."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ...gpu.catalogue import SHIPPED_MODELS, is_gpu_class
from ...gpu.models import VENDOR_IDS
from . import amd_smi, nvidia_smi, nvlink, xid
from .card import FAILED, HEALTHY, NO_ACTION, REBOOT, UNKNOWN, Card, Finding, unreadable
from .nvidia_card import NvidiaCard
from .probe import AMD_COMMANDS, BUS, KILLED, LOG, NVLINK, QUERY, Output, devices_in

# nvidia-smi's exit status, and amd-smi's error codes, for what this card or a VM does not have.
NOT_SUPPORTED = 3
_AMD_NOT_SUPPORTED = re.compile(r'(?:"code": |Error code: )-(?:1|7|8|10)\b')
MISSING_REMEDY = "Read the kernel's log for the driver's reason. Drain the node and power it off and on."


class NodeOutput:
    """`command_line` is how a person runs a command in the same container."""

    def __init__(self, vendor: str, outputs: Mapping[str, Output], command_line: str) -> None:
        self._vendor, self._outputs, self._command_line = vendor, outputs, command_line
        self._vendor_id = VENDOR_IDS[vendor]

    def _output(self, command: str) -> Output:
        return self._outputs.get(command, Output())

    def _given_away(self) -> set[str]:
        """The addresses of the GPUs that another driver holds, as vfio-pci does for a VM."""
        devices = devices_in(self._output(BUS))
        return {
            device.address
            for device in devices
            if device.driver == "other" and is_gpu_class(self._vendor_id, device.pci_class)
        }

    def _failure(self, command: str) -> Finding:
        output = self._output(command)
        if output.status in (None, KILLED):
            remedy = "A tool that hangs is most often stuck in the driver. Read the kernel's log, and reboot the node."
            return Finding("no-answer", UNKNOWN, NO_ACTION, f"`{command}` did not end within the time limit", remedy)
        evidence = f"`{command}` ended with status {output.status}: {output.text.strip() or 'no output'}"
        return unreadable(evidence, f"Run `{self._command_line} {command}`.")

    def _unlisted(self, listed: list[str | None], failure: Finding | None) -> list[tuple[str, Finding]]:
        """The GPUs on the bus that the tool left out. `failure` is why it may have left out sound ones."""
        unlisted = []
        for device in devices_in(self._output(BUS)):
            is_gpu = SHIPPED_MODELS.is_gpu(self._vendor_id, device.device_id, device.pci_class)
            # A card that is given to a VM is not the node's, nor is an old display card that no driver takes.
            is_known = device.device_id in SHIPPED_MODELS.device_ids(self._vendor)
            is_due = device.driver == "own" or (device.driver == "none" and is_known)
            if is_gpu and is_due and device.address not in listed:
                evidence = f"the PCI bus has it ({self._vendor_id}:{device.device_id}), but the driver does not list it"
                missing = Finding("card-missing", FAILED, REBOOT, evidence, MISSING_REMEDY)
                unlisted.append((device.address, failure or missing))
        return unlisted

    def _nvidia_cards(self) -> tuple[list[Card], int | None]:
        text = nvidia_smi.without_processes(self._output(QUERY).text)
        cards = nvidia_smi.read_cards(text)
        failure = None if nvidia_smi.is_whole_listing(text) else self._failure(QUERY)
        links, status = nvlink.read_links(self._output(NVLINK).text), self._output(NVLINK).status
        nvlink.check_links(cards, links)
        for card in cards if status not in (0, NOT_SUPPORTED) else ():
            if card.uuid and card.uuid not in links:
                card.add(self._failure(NVLINK))
        unlisted = self._unlisted([card.address for card in cards], failure)
        if unlisted and not failure:
            # Some releases name a lost card only by its index.
            cards = [card for card in cards if card.address or card.uuid]
        for address, finding in unlisted:
            nvidia_smi.card_at(cards, address).add(finding)
        log = self._output(LOG)
        if log.status == 0:
            given_away = self._given_away()
            xid.check_log(cards, {at: own for at, own in xid.read_log(log.text).items() if at not in given_away})
        for card in cards if log.status != 0 else ():
            card.add(self._failure(LOG))
        if not cards or (failure and all(card.verdict == HEALTHY for card in cards)):
            cards.append(NvidiaCard(findings=[self._failure(QUERY)]))
        return list(cards), None if failure else len(cards)

    def _amd_cards(self) -> tuple[list[Card], int | None]:
        entries: dict[int, amd_smi.Entry] = {}
        failures = {}
        for command in AMD_COMMANDS:
            output = self._output(command)
            found, problem = amd_smi.read_entries(output.text)
            for index, entry in found.items():
                entries.setdefault(index, {}).update(entry)
            is_absent = command in AMD_COMMANDS[3:] and _AMD_NOT_SUPPORTED.search(output.text)
            if (problem or not found) and not is_absent:
                failures[command] = self._failure(command)
        cards, listing_failure = amd_smi.judge_cards(entries), failures.get(AMD_COMMANDS[0])
        for card in cards if failures else ():
            card.findings = [finding for finding in card.findings if finding.verdict != UNKNOWN]
            card.add(next(iter(failures.values())))
        unlisted = self._unlisted([card.address for card in cards], listing_failure)
        cards += [Card("amd", address, findings=[finding]) for address, finding in unlisted]
        count = None if listing_failure else len(entries) + len(unlisted)
        return cards or [Card("amd", findings=[self._failure(AMD_COMMANDS[0])])], count

    def cards(self, expected: int | None = None) -> list[Card]:
        """`expected` is the number in the Node's labels or slices, which alone shows a card that has left the bus."""
        cards, count = self._nvidia_cards() if self._vendor == "nvidia" else self._amd_cards()
        labelled = (expected or 0) - len(self._given_away())
        due = max(labelled, nvidia_smi.attached_count(self._output(QUERY).text))
        if count is not None and count < due:
            source = "the Node's labels or ResourceSlices count" if due == labelled else "the driver counts"
            evidence = f"{source} {due} cards, but only {count} can be found"
            missing = Finding("card-missing", FAILED, REBOOT, evidence, MISSING_REMEDY)
            cards.append(Card(self._vendor, findings=[missing]))
        return sorted(cards, key=lambda card: (card.address is None, card.address))
