"""Finds the one etcd database in a file, a pipe, an archive or a folder, whatever they are called.

No name from an archive ever becomes a path: the database is copied to a file that the caller names.
"""

import bz2
import contextlib
import functools
import gzip
import lzma
import os
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from etcd_agent.runtime.errors import Corrupt
from etcd_agent.runtime.etcd.storage.bolt import MAGIC, PAGE
from etcd_agent.runtime.vault.objects import BYTES
from platform_app.cli.terminal.progress import step
from platform_app.cli.terminal.text import escaped

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

Opener = Callable[[], Any]
Entry = tuple[PurePosixPath, Opener]

DECOMPRESSORS: tuple[Callable[[Path], Any], ...] = (
    gzip.open,
    bz2.open,
    functools.partial(lzma.open, format=lzma.FORMAT_XZ),
    zstd.open,
)
WRONG_FORMAT = (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)
# zipfile raises RuntimeError for a password, and for a compression method that it lacks.
DAMAGED = (*WRONG_FORMAT, EOFError, tarfile.TarError, zipfile.BadZipFile, RuntimeError, UnicodeDecodeError)
LONGEST_HEADER = 12
CHUNK = 1 << 20


def unpack(path: Path, scratch: Path) -> Path:
    """Returns the database, which may be `path` itself. Raises Corrupt unless there is exactly one."""
    try:
        if path.is_dir():
            return _copy("Copying the database", _only_database(_in_folder(path)), scratch / "database")
        if not path.is_file():  # A pipe can be read only once.
            path = _copy(f"Reading {path}", functools.partial(path.open, "rb"), scratch / "piped")
        # tarfile could decompress by itself, but it stops before the checksum at the stream's end.
        if decompressed := _decompressor(path):
            path = _copy("Decompressing", decompressed, scratch / "decompressed")
        # This comes first because a database whose last value is a zip file passes for one.
        if _is_database(functools.partial(path.open, "rb")):
            return path
        with _archive(path) as entries:
            return _copy("Unpacking", _only_database(entries), scratch / "database")
    except DAMAGED as error:
        if getattr(error, "errno", None):  # Such as a full disk. gzip and bz2 raise OSError with no number.
            raise
        raise Corrupt(f"it cannot be unpacked ({error})") from error


def _decompressor(path: Path) -> Opener | None:
    if path.stat().st_size < LONGEST_HEADER:  # It would pass for a compressed file that was cut short.
        return None
    for opener in DECOMPRESSORS:
        with contextlib.suppress(*WRONG_FORMAT), opener(path) as file:
            file.read(1)
            return functools.partial(opener, path)
    return None


def _is_database(opener: Opener) -> bool:
    with opener() as file:
        return int.from_bytes(file.read(PAGE.size + 4)[PAGE.size :], "little") == MAGIC


def _in_folder(folder: Path) -> Iterator[Entry]:
    def fail(error: OSError) -> None:
        if Path(error.filename).name != "lost+found":  # A data folder is often a volume's root.
            raise error

    for parent, _, names in os.walk(folder, onerror=fail):
        for path in (Path(parent, name) for name in names):
            if path.is_file():
                yield PurePosixPath(path), functools.partial(path.open, "rb")


@contextlib.contextmanager
def _archive(path: Path) -> Iterator[Iterator[Entry]]:
    if tarfile.is_tarfile(path):
        with tarfile.open(path) as tar:
            files = (each for each in tar if each.isfile())
            yield ((PurePosixPath(each.name), functools.partial(tar.extractfile, each)) for each in files)
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            infos = archive.infolist()
            yield ((PurePosixPath(each.filename), functools.partial(archive.open, each)) for each in infos)
    else:
        raise Corrupt("it is not an etcd database")


def _only_database(entries: Iterator[Entry]) -> Opener:
    found = [(name, opener) for name, opener in entries if _is_database(opener)]
    # Beside a member's snap/db lie the databases that etcd was receiving or defragmenting.
    members = {name.parent for name, _ in found if name.match("snap/db")}
    found = [(name, opener) for name, opener in found if name.name == "db" or name.parent not in members]
    if not found:
        raise Corrupt("it holds no etcd database")
    if len(found) > 1:
        names = ", ".join(sorted(escaped(os.fsencode(name)) for name, _ in found))
        raise Corrupt(f"it holds several databases ({names})")
    return found[0][1]


def _copy(description: str, opener: Opener, target: Path) -> Path:
    with opener() as source, target.open("wb") as file, step(description, BYTES) as advance:
        while chunk := source.read(CHUNK):
            advance(file.write(chunk))
    return target
