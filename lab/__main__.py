"""The lab's command line."""

from __future__ import annotations

import argparse
import re
import shlex
import signal
import subprocess
import sys

from lab import legacy_workloads, paths
from lab.ansible_env import ansible_environment
from lab.errors import LabError
from lab.sandbox import Sandbox
from lab.scenarios import SCENARIOS, Lab

STARTING = "Starting the lab: etcd, Kubernetes, BIND, dhcpd, libvirtd, and stand-ins for the rest of OpenShift."
SIMULATED = "The GPUs, the machines and the operators were simulated: no CUDA code ran. See docs/lab.md."


def _playbook(arguments: argparse.Namespace) -> str:
    return "stack" if arguments.scenario == "cloud" else "site"


def demo(arguments: argparse.Namespace) -> int:
    print(STARTING, flush=True)
    with Sandbox.temporary("demo") as sandbox:
        lab = Lab(sandbox)
        lab.start(arguments.scenario)
        command = ["ansible-playbook", "-i", str(lab.inventory), f"playbooks/{_playbook(arguments)}.yml"]
        environment = ansible_environment(lab.cluster.kubeconfig)
        done = subprocess.run(command, cwd=paths.CHECKOUT, env=environment, stdin=subprocess.DEVNULL)
    print(f"{SIMULATED}\nThe lab is stopped.")
    return done.returncode


def up(arguments: argparse.Namespace) -> int:
    sandbox = Sandbox(paths.RUNS / arguments.name)
    if sandbox.is_open():
        raise LabError(f"The lab {arguments.name} is up already. Stop it with make lab-down, or give another --name.")
    print(STARTING, flush=True)
    sandbox.close()
    try:
        sandbox.open()
        lab = Lab(sandbox)
        lab.start(arguments.scenario)
    except BaseException:
        sandbox.close()
        raise
    programs = shlex.quote(f"{paths.CHECKOUT}/.venv/bin:{paths.kubernetes_bin('1.34')}")
    print(f"""The lab is up. To use it:

  export PATH={programs}:"$PATH"
  export ANSIBLE_COLLECTIONS_PATH={shlex.quote(str(paths.COLLECTIONS))}
  export KUBECONFIG={shlex.quote(str(lab.cluster.kubeconfig))}
  ansible-playbook -i {shlex.quote(str(lab.inventory))} gpufleet.openshift.{_playbook(arguments)}
  oc get nodes

Its logs are in {sandbox.folder / "log"}. Stop it with make lab-down.""")
    return 0


def down(arguments: argparse.Namespace) -> int:
    for folder in sorted(paths.RUNS.glob("*" if arguments.all else arguments.name)):
        Sandbox(folder).close()
        print(f"Stopped {folder.name}.")
    return 0


def heal_osd(arguments: argparse.Namespace) -> int:
    sandbox = Sandbox(paths.RUNS / arguments.name)
    if not sandbox.is_open():
        raise LabError(f"No lab named {arguments.name} is up.")
    legacy_workloads.heal_osd(Lab(sandbox).cluster)
    return 0


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[\w-]*", text):
        raise argparse.ArgumentTypeError("a name is letters, digits and hyphens")
    return text


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m lab", description="An OpenShift cluster in a box.")
    commands = parser.add_subparsers(required=True)
    for action, summary in (
        (demo, "start a lab, add its GPU nodes and stop it"),
        (up, "start a lab and leave it running"),
        (down, "stop a lab and delete its files"),
        (heal_osd, "end the crash loop of the legacy scenario's OSD"),
    ):
        command = commands.add_parser(action.__name__.replace("_", "-"), help=summary)
        command.set_defaults(action=action)
        if action in (demo, up):
            command.add_argument("--scenario", choices=SCENARIOS, default="default")
        if action is not demo:
            command.add_argument("--name", type=_name, default="lab", help="tells labs apart that run side by side")
        if action is down:
            command.add_argument("--all", action="store_true", help="every lab of this checkout, those of tests too")
    arguments = parser.parse_args()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        return int(arguments.action(arguments))
    except LabError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The lab is stopped.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
