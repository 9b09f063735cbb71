"""Finds the programs that tests run."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"


def unavailable(reason):
    """Skips the test because something is missing. In CI, where nothing may be missing, fails it instead."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def search_path():
    """Returns the PATH for tools. ETCD_BIN comes first, and can name a folder with another etcd release."""
    return os.pathsep.join(filter(None, [os.environ.get("ETCD_BIN"), str(TOOLS / "bin"), os.environ["PATH"]]))


def tool(name):
    path = shutil.which(name, path=search_path())
    return path or unavailable(f"{name} is missing: run `make tools`, or put it on the PATH")


def etcd_with_v2():
    """Returns the folder of an etcd 3.5, even if ETCD_BIN names a later release, which has no v2 API."""
    etcd = tool("etcd")
    return Path(etcd).parent if b": 3.5." in subprocess.check_output([etcd, "--version"]) else TOOLS / "bin"


def need_root():
    if os.geteuid() != 0:
        unavailable("this test makes network namespaces: run it as root")
