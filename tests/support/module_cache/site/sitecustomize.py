"""Compiles each file of Ansible's packed modules once for the whole test session, and not twice for each task."""

import _imp
import marshal
import os
import sys
import zipimport

compile_source = zipimport._compile_source


def compile_once(path, source):
    from importlib.util import source_hash

    file = f"{os.environ['TEST_MODULE_CACHE']}/{source_hash(source).hex()}.{sys.implementation.cache_tag}"
    if not os.path.exists(file):
        with open(f"{file}.{os.getpid()}", "wb") as draft:
            marshal.dump(compile_source(path, source), draft)
        os.replace(draft.name, file)
    with open(file, "rb") as compiled:
        code = marshal.loads(compiled.read())
    _imp._fix_co_filename(code, path)
    return code


if os.access(os.environ.get("TEST_MODULE_CACHE", ""), os.W_OK):
    zipimport._compile_source = compile_once
