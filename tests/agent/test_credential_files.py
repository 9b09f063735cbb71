"""A client's files change together, or not at all."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from etcd_agent.credentials.folder import Folder


def secret(version, *more):
    return dict.fromkeys(["endpoint", "ca", "cert", "key", *more], version)


def contents(folder):
    """Returns each visible file's text by name. It skips dangling links, which a reader cannot open."""
    return {path.name: path.read_text() for path in folder.glob("[!.]*") if path.exists()}


@pytest.mark.parametrize("before", [None, secret("old"), secret("old", "username", "password")])
@pytest.mark.parametrize("after", [secret("new"), secret("new", "username", "password")])
def test_a_write_cut_short_at_any_step_leaves_one_whole_version(tmp_path, monkeypatch, before, after):
    for last_step in itertools.count():
        folder, steps = Folder(tmp_path / str(last_step)), itertools.count()
        if before:
            folder.write(before)
        old, new = contents(folder.path), {folder.names[field]: text for field, text in after.items()}

        def failing(real, steps=steps, last_step=last_step):
            def call(*arguments, **options):
                if next(steps) == last_step:
                    raise SystemExit
                return real(*arguments, **options)

            return call

        with monkeypatch.context() as patch:
            for name in ("fsync", "replace", "symlink", "unlink"):
                patch.setattr(os, name, failing(getattr(os, name)))
            try:
                folder.write(after)
                break
            except SystemExit:
                pass
        assert contents(folder.path) in (old, new)
        folder.write(after)
        assert contents(folder.path) == new
    assert last_step > len(after)
    assert {path.name for path in folder.path.glob("[!.]*")} == new.keys()


def test_only_a_change_is_written_and_old_keys_do_not_pile_up(tmp_path):
    folder = Folder(tmp_path)
    assert [folder.write(secret(version)) for version in "aabcc"] == [True, False, True, True, False]
    assert {path.read_text() for path in tmp_path.glob(".client.*/client-key.pem")} == {"b", "c"}
    (tmp_path / "ca.pem").unlink()
    assert folder.write(secret("c"))
    assert contents(tmp_path)["ca.pem"] == "c"


def test_clients_share_a_folder_that_has_plain_files(tmp_path):
    for name in ("ca.pem", "a.pem", "a-key.pem", "notes"):
        (tmp_path / name).write_text("plain")
    Folder(tmp_path, "a-b").write(secret("other", "username", "password"))
    for version in "123":
        Folder(tmp_path, "a").write(secret(version))
    assert contents(tmp_path) == {
        **dict.fromkeys(["ca.pem", "a.pem", "a-key.pem"], "3"),
        **dict.fromkeys(["a-b.pem", "a-b-key.pem", "a-b-username", "a-b-password"], "other"),
        "notes": "plain",
    }


def test_no_clients_name_makes_it_overwrite_the_cas_or_another_clients_files(tmp_path):
    names = [
        None,
        "ca",
        "ca-key",
        "client",
        "client-key",
        "a",
        "a-key",
        "a-key-key",
        "a-password",
        "endpoint",
    ]
    folders = {str(name): Folder(tmp_path, name) for name in names}

    def fields(name, version):
        own = {field: f"{name} {field} {version}" for field in ("cert", "key", "username", "password")}
        return own | {"ca": "the CA", "endpoint": "the endpoint"}

    for version in range(3):
        for name, folder in folders.items():
            folder.write(fields(name, version))
    for name, folder in folders.items():
        found = {field: (tmp_path / file).read_text() for field, file in folder.names.items()}
        assert found.items() <= fields(name, 2).items()
    assert (folders["a"].names["cert"], folders["ca"].names["cert"]) == ("a.pem", "ca_client.pem")


def test_plain_files_that_are_current_become_links_before_they_have_to_change(tmp_path):
    for name in ("ca.pem", "a.pem", "a-key.pem"):
        (tmp_path / name).write_text("same")
    Folder(tmp_path, "a").write(secret("same"))
    assert (tmp_path / "a-key.pem").is_symlink()


def test_two_writers_do_not_undo_each_other(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: Folder(tmp_path).write(secret(str(number))), range(40)))
    assert len(contents(tmp_path)) == 4
    assert len(set(contents(tmp_path).values())) == 1
