"""`get`: a key's value, or the keys under a prefix, from the backups."""

import contextlib
import itertools
import json
import sys
import tempfile
from argparse import Namespace
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import NamedTuple

from etcd_agent.runtime.backup import keyspace, v2
from platform_app.cli.errors import CommandError
from platform_app.cli.terminal import progress
from platform_app.cli.terminal.json_output import lossless, print_list
from platform_app.cli.terminal.text import escaped, moment, shell_word, warn
from platform_app.cli.vault import past
from platform_app.cli.vault.cluster import Cluster


class Item(NamedTuple):
    key: bytes
    value: bytes
    details: dict[str, object]

    def as_json(self) -> dict[str, object]:
        return {**lossless("key", self.key), **lossless("value", self.value), **self.details}


def get(cluster: Cluster, arguments: Namespace) -> int:
    key: bytes = arguments.key
    if not (key or arguments.prefix):
        raise CommandError("KEY is empty: name a key, or add --prefix for all keys")
    with tempfile.TemporaryDirectory() as folder:
        found = past.asked_for_or_newest(cluster.vault, cluster.history(), arguments, Path(folder))
        with contextlib.closing(_under(found, key, exactly=not arguments.prefix)) as items:
            with progress.step("Reading the keys"):
                first = list(itertools.islice(items, 1))
            at = f"at revision {found.plan.reaches.revision}, backed up {moment(found.plan.time_ms)}"
            if arguments.prefix:
                _print_all(itertools.chain(first, items), as_json=arguments.json)
                if not first:
                    warn(f"no key began with {shell_word(key)} {at}")
            elif first:
                _print_one(first[0], as_json=arguments.json)
                if any(items):
                    warn("that is the v3 key, and a v2 key has the same name: --prefix prints both")
            else:
                raise CommandError(_absent(cluster, found, key, at))
    return 0


def _absent(cluster: Cluster, found: past.Past, key: bytes, at: str) -> str:
    if found.dump:
        return (
            f"the key {shell_word(key)} did not exist {at}, or in the v2 keys of "
            f"{moment(found.dump.time_ms)}: try an earlier --time, or --prefix for a folder"
        )
    history = past.suggestion(cluster, "history", key)
    return f"the key {shell_word(key)} did not exist {at}. To see when it did, run: {history}"


def _under(found: past.Past, prefix: bytes, *, exactly: bool) -> Generator[Item, None, None]:
    """The v3 keys in order, then any v2 keys in order."""
    for kv in keyspace.by_key(found.path, prefix):
        if exactly and kv.key != prefix:
            break
        details: dict[str, object] = {
            "create_revision": kv.create_revision,
            "mod_revision": kv.mod_revision,
            "version": kv.version,
            # As etcdctl writes it. Many readers of JSON would round a number this large.
            "lease": f"{kv.lease:016x}" if kv.lease else None,
        }
        yield Item(kv.key, kv.value, details)
    if found.dump and found.v2_keys:
        leaves = ((key.encode(), value.encode()) for key, value in v2.leaves(found.v2_keys.nodes))
        items = [
            Item(key, value, {"v2": True})
            for key, value in sorted(leaves)
            if (key == prefix if exactly else key.startswith(prefix))
        ]
        if items:
            # Old backups of v2 keys are thinned, so this one can be well before the time asked for.
            print(f"The v2 keys are as backed up {moment(found.dump.time_ms)}.", file=sys.stderr)
        yield from items


def _print_one(item: Item, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(item.as_json(), indent=2))
    elif sys.stdout.isatty():
        print(escaped(item.value))
    else:
        sys.stdout.buffer.write(item.value)


def _print_all(items: Iterable[Item], *, as_json: bool) -> None:
    """The text is escaped in a pipe too, so that every key and every value takes exactly one line."""
    if as_json:
        print_list(item.as_json() for item in items)
    else:
        for item in items:
            print(escaped(item.key), escaped(item.value), sep="\n")
