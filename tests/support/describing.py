"""What the stages are told of an inventory, before their first step."""

import json

from tests.support.running import run_playbook


def described(folder, inventory, *options, entries=(), play_variables=None, hosts="gpu_nodes", before=()):
    """`before` are plays."""
    copy = f"cat {folder}/ansible-local-*/gpufleet/*.description > {folder}/read"
    tasks = [
        {
            "gpufleet.openshift._begin": {
                "sequence": "site",
                "entries": list(entries),
                "mode": "run",
                "hosts": "{{ ansible_play_batch }}",
            }
        },
        {"ansible.builtin.shell": copy, "delegate_to": "localhost"},
    ]
    play = {"hosts": hosts, "gather_facts": False, "run_once": True, "vars": play_variables or {}, "tasks": tasks}
    run = run_playbook([*before, play], inventory, *options, env={"ANSIBLE_LOCAL_TEMP": str(folder)})
    assert run.returncode == 0, run.output
    return json.loads((folder / "read").read_text())
