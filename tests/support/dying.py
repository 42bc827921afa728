"""Runs a module, and ends it as a kill would just before one of its writes. `run_module` starts this."""

import json
import os
import re
import runpy
import sys

WATCHED = ("http.client.send", "subprocess.Popen", "os.rename", "os.remove")


def _text(event, arguments):
    if event == "http.client.send":
        return arguments[1].decode(errors="replace") if isinstance(arguments[1], bytes) else ""
    return " ".join(map(str, arguments[1] if event == "subprocess.Popen" else (event, arguments[0])))


def main(module, pattern, allowed):
    made = []

    def watch(event, arguments):
        if event in WATCHED and (write := re.search(pattern, _text(event, arguments))):
            if len(made) == allowed:
                print(json.dumps({"killed_after": made}), flush=True)
                os._exit(9)
            made.append(write[0])

    sys.addaudithook(watch)
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main(*json.loads(os.environ["DYING"]))
