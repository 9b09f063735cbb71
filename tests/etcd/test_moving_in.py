"""The files that `restore --file` takes."""

import gzip

import pytest

from tests.etcd.bed.bare import Bare


@pytest.mark.drill
def test_a_compressed_copy_of_a_members_database_moves_in(new_bed, tmp_path):
    with Bare(tmp_path) as bare:
        bare.start_all().etcdctl("put", "moved in", "1")
        bare.etcdctl("snapshot", "save", tmp_path / "foreign.db")  # This flushes the put to the database.
    (database,) = tmp_path.glob("*/member/snap/db")
    (file := tmp_path / "db.gz").write_bytes(gzip.compress(database.read_bytes()))
    bed = new_bed(members=1).start(writing=False)
    said = bed.command("restore", "--file", file, answer="yes\n")
    assert said.index("has no checksum") < said.index("Type yes")
    with bed.settle().client() as client:
        assert list(client.read()) == [b"moved in"]
