"""The `get` command, which prints a key's value, or the keys under a prefix, from the backups."""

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
        rebuilt = past.asked_for_or_newest(cluster.vault, cluster.history(), arguments, Path(folder))
        with contextlib.closing(_matching_items(rebuilt, key, exactly=not arguments.prefix)) as items:
            with progress.step("Reading the keys"):
                first = list(itertools.islice(items, 1))
            at = f"at revision {rebuilt.plan.reaches.revision}, backed up {moment(rebuilt.plan.time_ms)}"
            if arguments.prefix:
                _print_all(itertools.chain(first, items), as_json=arguments.json)
                if not first:
                    warn(f"no key began with {shell_word(key)} {at}")
            elif first:
                _print_one(first[0], as_json=arguments.json)
                if any(items):
                    warn("this is the v3 key's value, but a v2 key has the same name: --prefix prints both")
            else:
                raise CommandError(_missing_key_message(cluster, rebuilt, key, at))
    return 0


def _missing_key_message(cluster: Cluster, rebuilt: past.Past, key: bytes, at: str) -> str:
    if rebuilt.dump:
        return (
            f"the key {shell_word(key)} did not exist {at}, or in the v2 keys of "
            f"{moment(rebuilt.dump.time_ms)}: try an earlier --time, or --prefix for a folder"
        )
    history = past.suggestion(cluster, "history", key)
    return f"the key {shell_word(key)} did not exist {at}. To see when it did, run: {history}"


def _matching_items(rebuilt: past.Past, prefix: bytes, *, exactly: bool) -> Generator[Item, None, None]:
    """Yields the matching v3 keys in order, and then the matching v2 keys in order.

    A key matches if it begins with `prefix`. If `exactly` is set, the key must equal `prefix`.
    """
    for kv in keyspace.by_key(rebuilt.path, prefix):
        if exactly and kv.key != prefix:
            break
        details: dict[str, object] = {
            "create_revision": kv.create_revision,
            "mod_revision": kv.mod_revision,
            "version": kv.version,
            # The id is hexadecimal text, as in etcdctl, because many JSON parsers round 64-bit numbers.
            "lease": f"{kv.lease:016x}" if kv.lease else None,
        }
        yield Item(kv.key, kv.value, details)
    if rebuilt.dump and rebuilt.v2_keys:
        leaves = ((key.encode(), value.encode()) for key, value in v2.leaves(rebuilt.v2_keys.nodes))
        items = [
            Item(key, value, {"v2": True})
            for key, value in sorted(leaves)
            if (key == prefix if exactly else key.startswith(prefix))
        ]
        if items:
            # Say when the v2 keys were backed up. The leader keeps only some of the older v2 backups, so that
            # time can be well before the time asked for.
            print(f"The v2 keys are as backed up {moment(rebuilt.dump.time_ms)}.", file=sys.stderr)
        yield from items


def _print_one(item: Item, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(item.as_json(), indent=2))
    elif sys.stdout.isatty():
        print(escaped(item.value))
    else:
        sys.stdout.buffer.write(item.value)


def _print_all(items: Iterable[Item], *, as_json: bool) -> None:
    """Prints the keys and their values as JSON or as text.

    The text is escaped even in a pipe, so that every key and every value takes exactly one line.
    """
    if as_json:
        print_list(item.as_json() for item in items)
    else:
        for item in items:
            print(escaped(item.key), escaped(item.value), sep="\n")
