"""Keeps HAProxy's members and certificate current. If a lookup fails, its last result stays in use."""

import contextlib
import json
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .config import ProxyConfig
from .haproxy import HAProxy
from .watches import WatchServer

RETRY_SECONDS = 2
# This file holds the last known credentials and members, so that a restarted container can serve while the
# Kubernetes API or AWS is unreachable.
STATE_FILE = Path("state.json")

Source = Callable[[], Iterator[Any]]
Updates = queue.SimpleQueue[tuple[str, Any]]


def supervise(config: ProxyConfig, *, credentials: Source, members: Source) -> None:
    os.chdir(config.state_dir)
    os.umask(0o077)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    updates: Updates = queue.SimpleQueue()
    state: dict[str, Any] = json.loads(STATE_FILE.read_text()) if STATE_FILE.exists() else {"members": []}
    for name, source in ("credentials", credentials), ("members", members):
        threading.Thread(target=_follow, args=(name, source, updates), daemon=True).start()

    while "credentials" not in state:
        _apply_next_update(updates, state)
    while True:
        # `_serve` returns when the CA changes. A new CA means a new etcd cluster with unrelated indexes, so
        # the watch server and its history of changes are replaced too.
        with WatchServer() as watches:
            _serve(config, updates, state, watches)


def _serve(config: ProxyConfig, updates: Updates, state: dict[str, Any], watches: WatchServer) -> None:
    """Runs HAProxy and applies updates to it, until the CA changes.

    HAProxy 2.6 cannot safely swap its CA while running, so the caller must start it again. The CA changes
    only when the cluster gets a new vault.
    """
    initial_credentials = state["credentials"]
    haproxy = HAProxy(config, initial_credentials)
    try:
        while haproxy.process.poll() is None:
            if not watches.thread.is_alive():
                raise SystemExit("The relay of watches failed: its reason is above")
            haproxy.set_members(state["members"])
            if _apply_next_update(updates, state) == "credentials":
                if state["credentials"]["ca"] != initial_credentials["ca"]:
                    return
                haproxy.set_certificate(state["credentials"])
        raise SystemExit(f"HAProxy exited with status {haproxy.process.returncode}")
    finally:
        haproxy.process.kill()
        haproxy.process.wait()


def _apply_next_update(updates: Updates, state: dict[str, Any]) -> str | None:
    """Waits up to a second for an update, and stores it in `state` and in the state file.

    Returns the key of `state` that changed, or None if nothing did.
    """
    with contextlib.suppress(queue.Empty):
        name, value = updates.get(timeout=1)
        if state.get(name) != value:
            state[name] = value
            draft = STATE_FILE.with_suffix(".new")
            draft.write_text(json.dumps(state))
            draft.replace(STATE_FILE)
            _log(f"{name} changed", members=state["members"])
            return name
    return None


def _follow(name: str, source: Source, updates: Updates) -> None:
    """Puts every value from `source` into `updates`, and restarts the source whenever it fails."""
    while True:
        try:
            for value in source():
                updates.put((name, value))
        except Exception as error:
            _log(f"cannot read the {name}", reason=str(error))
            time.sleep(RETRY_SECONDS)


def _log(message: str, **details: object) -> None:
    print(json.dumps({"message": message, **details}) + "\n", end="", flush=True)
