"""What each released format stored still opens. A new format gets a folder; old ones never change."""

from pathlib import Path

import pytest

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.member.local import DiskState

FORMATS = sorted(Path(__file__).with_name("formats").iterdir())


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_stored_vault_is_recovered_whole(new_v2_bed, folder):
    assert DiskState.model_validate_json((folder / "tenure.json").read_bytes()).voted
    bed = new_v2_bed(members=1)
    for path in (folder / "vault").rglob("*.*"):
        bed.vault.upload(path, str(path.relative_to(folder / "vault")))
    assert "no leader is reporting" in bed.command("status", status=1)

    with bed.start(writing=False).client() as client:
        assert client.read() == {b"in the snapshot": b"1", b"in the log": b"2"}
        lease = client.leases.LeaseTimeToLive(pb.LeaseTimeToLiveRequest(ID=7, keys=True))
        assert (lease.grantedTTL, lease.keys) == (600, [b"in the log"])
    node = bed.v2("GET", "folder/key")
    assert node["value"] == "3"
    assert 0 < node["ttl"] <= 600
