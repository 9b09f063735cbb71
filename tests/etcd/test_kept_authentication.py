"""Tests which users a restored database gets, if authentication was turned on by hand."""

import shutil
from types import SimpleNamespace

from etcd_agent.runtime.backup import authentication
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.vault.catalog import Listed, Snapshot
from etcd_agent.runtime.vault.record import Generation, Record
from tests.etcd.bed.bare import Bare

RECORD = Record(history=(Generation(number=1, began_at=0, start=1, reason=""),))


def test_the_newest_sound_users_are_kept_unless_they_lock_every_client_out(tmp_path):
    files = {}
    with Bare(tmp_path) as bare:
        bare.start_all()
        for steps in (
            [],
            ["user add root --no-password", "user grant-role root root", "auth enable"],
            ["user add app --no-password", "user grant-role app root"],
        ):
            path = tmp_path / f"{len(files)}.db"
            for step in (*steps, f"snapshot save {path}"):
                bare.etcdctl(*step.split())
            with Database(path) as database:
                files[Snapshot(1, database.revision, database.auth_version, len(files)).key] = path
    open_to_all, only_root, with_app = files.values()
    vault = SimpleNamespace(
        keys=Listed(files).keys,
        head=lambda key: SimpleNamespace(metadata={}),
        download=lambda key, path: shutil.copy(files[key], path),
    )

    def restored(source, client):
        path = shutil.copy(source, tmp_path / "restored.db")
        authentication.keep_on(vault, RECORD, path, [client])
        with Database(path) as database:
            return database.auth_enabled, database.users_with_roles()

    assert restored(open_to_all, "app") == (True, {"root", "app"})
    assert restored(open_to_all, "stranger") == (False, set())
    assert restored(only_root, "app") == (True, {"root"})
    with_app.write_bytes(b"damaged")
    assert restored(open_to_all, "root") == (True, {"root"})
