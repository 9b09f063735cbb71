"""Tests which kinds of file `restore --file` accepts."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import tarfile
import threading
import zipfile
from types import SimpleNamespace

import pytest

from etcd_agent.runtime.backup import keyspace, snapshot
from etcd_agent.runtime.etcd.storage.database import DATABASE
from platform_app.cli.commands.restore.snapshot_file import as_snapshot
from platform_app.cli.commands.restore.unpacking import zstd
from platform_app.cli.errors import CommandError
from tests.etcd.bed.bare import Bare
from tests.support.namespaces import inside
from tests.support.terminal import on_terminal, screen

QUOTA = 1_000_000
# The AppleDouble file that macOS adds to an archive for each file that has extended attributes.
APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X        ".ljust(4096, b"\0")


@pytest.fixture(scope="module")
def old(namespace, tmp_path_factory):
    """Returns a foreign etcd's snapshot and data folder. Its keys fit in QUOTA, but its history does not."""
    folder = tmp_path_factory.mktemp("old")
    with inside(namespace), Bare(folder) as bare, bare.start_all().client() as client:
        lease = client.grant(3600)
        client.put(b"leased", b"1", lease=lease)
        client.put_all([b"deleted", b"together/b", b"together/a"])
        for _ in range(3):
            client.put(b"busy", bytes(QUOTA // 2))
        client.put(b"busy", b"small")
        client.delete(b"deleted")
        # Saving also flushes the writes to the data folder's database.
        bare.etcdctl("snapshot", "save", folder / "saved")
        items = client.items()
    saved, data = (folder / "saved").read_bytes(), folder / bare.addresses[0]
    assert len(saved) > QUOTA
    return SimpleNamespace(saved=saved, data=data, items=items, lease=lease)


def tar(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def data_folder(old):
    """Returns a data folder's files by path, including some that must not be mistaken for the database.

    Those are a larger write-ahead log, a copy left by a defragmentation, and macOS's metadata files.
    """
    database = (old.data / DATABASE).read_bytes()
    return {
        "etcd/member/wal/0000000000000000-0000000000000000.wal": bytes(len(database) + 1),
        "etcd/member/snap/._db": APPLE_DOUBLE,
        "etcd/member/snap/db.tmp.123": database[:8192],
        "etcd/member/snap/db": database,
        "__MACOSX/etcd/member/snap/._db": APPLE_DOUBLE,
    }


PACKINGS = {
    "plain": lambda old: old.saved,
    "gzip": lambda old: gzip.compress(old.saved),
    "bzip2": lambda old: bz2.compress(old.saved),
    "xz": lambda old: lzma.compress(old.saved, preset=0),
    "zstd": lambda old: zstd.compress(old.saved),
    "pzstd, which begins with a skippable frame": lambda old: b"P*M\x18\0\0\0\0" + zstd.compress(old.saved),
    "tar": lambda old: tar({"._snapshot": APPLE_DOUBLE, "snapshot": old.saved, "z.zip": zipped({"a": b""})}),
    "tar.gz": lambda old: gzip.compress(tar({"backup/snapshot.db": old.saved, "backup/empty": b""})),
    "zip": lambda old: zipped({"backup/": b"", "backup/snapshot.db": old.saved}),
    "a member's database": lambda old: (old.data / DATABASE).read_bytes(),
    "a database that ends like a zip file": lambda old: old.saved[:-32] + zipped({"a": b""}).rjust(4096),
    "a data folder in tar.zst": lambda old: zstd.compress(tar(data_folder(old))),
    "a data folder in zip": lambda old: zipped(data_folder(old)),
}


def keys_taken_from(path, tmp_path):
    (work := tmp_path / "work").mkdir()
    taken = as_snapshot(path, work)
    snapshot.verify(taken)
    assert list(work.iterdir()) == [taken]
    assert taken.stat().st_size < QUOTA / 10
    return list(keyspace.by_key(taken))


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_snapshot_is_found_however_it_was_packed(old, tmp_path, capsys, packing):
    (file := tmp_path / "file").write_bytes(PACKINGS[packing](old))
    assert keys_taken_from(file, tmp_path) == old.items
    assert ("has no checksum" in capsys.readouterr().out) == ("data" in packing)


def test_a_data_folder_is_read_and_left_as_it_was(old, tmp_path):
    def state():
        return {path: path.stat().st_mtime_ns for path in old.data.rglob("*")}

    before = state()
    assert keys_taken_from(old.data, tmp_path) == old.items
    assert state() == before


@pytest.mark.parametrize("packing", ["plain", "zip"])
def test_a_pipe_is_read_once(old, tmp_path, packing):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[PACKINGS[packing](old)], daemon=True).start()
    assert keys_taken_from(pipe, tmp_path) == old.items


@pytest.mark.parametrize("pack", [tar, zipped])
def test_nothing_is_written_where_an_archive_says(old, tmp_path, pack):
    files = {str(tmp_path / "absolute"): old.saved, "../../relative": b"text"}
    (file := tmp_path / "file").write_bytes(pack(files))
    assert keys_taken_from(file, tmp_path) == old.items
    assert {path.name for path in tmp_path.iterdir()} == {"file", "work"}


def with_wrong_crc(compressed):
    return compressed[:-8] + bytes(4) + compressed[-4:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda old: tar({"b.db": old.saved, "a\x1b.db": old.saved}), "several databases (a\\x1b.db, b.db)"),
        (
            lambda old: zipped({f"{member}/{DATABASE}": old.saved for member in "ab"}),
            "several databases (a/member/snap/db, b/member/snap/db)",
        ),
        (lambda old: tar({"notes": b"text", "._snapshot.db": APPLE_DOUBLE}), "holds no etcd database"),
        (lambda old: zipped({}), "holds no etcd database"),
        (lambda old: b"", "not an etcd database"),
        (lambda old: b"x", "not an etcd database"),
        (lambda old: zstd.compress(b"key: value\n"), "not an etcd database"),
        (lambda old: zstd.compress(old.saved)[:-9], "cannot be unpacked"),
        (lambda old: tar({"db": old.saved})[:20000], "cannot be unpacked"),
        (lambda old: with_wrong_crc(gzip.compress(tar(data_folder(old)), 1)), "cannot be unpacked (CRC"),
        (lambda old: tar({"db": old.saved[:-32] + bytes(32)}), "checksum does not match"),
    ],
)
def test_what_holds_no_single_sound_database_is_refused(old, tmp_path, content, cause):
    (file := tmp_path / "file").write_bytes(content(old))
    with pytest.raises(CommandError, match="etcdctl snapshot save") as refusal:
        as_snapshot(file, tmp_path)
    assert cause in str(refusal.value)


@pytest.mark.drill
def test_a_piped_archive_with_more_history_than_the_quota_moves_in_whole(new_bed, old, tmp_path):
    bed = new_bed(members=1, environment={"AGENT_QUOTA_BYTES": str(QUOTA)}).start(writing=False)
    bed.until(lambda: bed.vault.etag("status.json"), "the report that gives the quota")
    restore = f"etcd-eks-platform restore --stack {bed.stack.name} --file"
    (file := tmp_path / "saved").write_bytes(old.saved)

    # The snapshot occupies standard input and there is no terminal, so the confirmation cannot be answered.
    said = screen(on_terminal(bed.aws, f"setsid --wait {restore} /dev/stdin < {file}", typed="yes"))
    assert "nothing was changed: answer yes, or pass --yes" in said
    assert "nothing was changed" in on_terminal(bed.aws, f"{restore} <(cat {file})", typed="no")

    pack = f"{shutil.which('tar')} -C {old.data} -cf - ."
    sent = on_terminal(bed.aws, f"{pack} | {restore} /dev/stdin", typed="yes")
    said = screen(sent)
    assert said.index("has no checksum") < said.index("Type yes") < said.index("is serving")
    assert f"the stack {bed.stack.name} (account 000000000000, us-east-1)" in said
    for progress in ("Reading /dev/stdin", "Unpacking", "Uploading to the vault"):
        assert progress in sent
        assert progress not in said

    with bed.settle().client() as client:
        assert client.items() == old.items
        assert client.ttl(old.lease) == 3600
        revision = client.put(b"busy", b"again").revision
        (busy, *others), (before, *others_before) = client.items(), old.items
    assert others == others_before
    assert (busy.create_revision, busy.mod_revision) == (before.create_revision, revision)
    assert busy.version == before.version + 1 == 5
    bed.shipped()
    bed.lose_all()
    with bed.settle().client() as client:
        assert client.items() == [busy, *others]
