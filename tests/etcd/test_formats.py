"""Tests that the vaults which released agents wrote can still be read and recovered.

Each folder in formats/ holds what one agent stored, and must never change. `1` and `1-86f5012` are both in
format 1.
"""

from pathlib import Path
from unittest.mock import patch

from cryptography import x509

from etcd_agent.runtime.config import DAY
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.member.local import DiskState
from etcd_agent.runtime.tls import authority
from etcd_agent.runtime.vault.notes import Note
from etcd_agent.runtime.vault.status import load_status, read_verification
from tests.etcd.bed.cluster import Session
from tests.etcd.clients.gateway import admitted

FORMATS = Path(__file__).with_name("formats")


def load(bed, folder):
    """Uploads the folder's vault to the bed, except the CA's certificate, whose KMS key the bed lacks."""
    assert DiskState.model_validate_json((folder / "tenure.json").read_bytes()).voted
    for path in (folder / "vault").rglob("*.*"):
        if path.name != authority.CA_KEY:
            bed.vault.upload(path, str(path.relative_to(folder / "vault")))
    assert "no leader is reporting" in bed.command("status", status=1)


def check_lease_and_v2_key(bed):
    with bed.client() as client:
        lease = client.leases.LeaseTimeToLive(pb.LeaseTimeToLiveRequest(ID=7, keys=True))
    assert (lease.grantedTTL, lease.keys) == (600, [b"in the log"])
    node = bed.v2("GET", "folder/key")
    assert node["value"] == "3"
    assert 0 < node["ttl"] <= 600


def secret_with_serial(bed, client, serial):
    """Returns a secret whose certificate has this serial number, like one that the stored record lists."""
    kms_key = authority.KmsKey(Session(bed.aws.url), bed.stack.environment["AGENT_CA_KEY"])
    issuer, key = authority.Authority.load(kms_key, bed.vault, "unused"), authority.new_key()
    with patch.object(x509, "random_serial_number", return_value=int(serial, 16)):
        certificate = issuer.issue(client, key, DAY)
    return bed.secret() | {"cert": certificate.decode(), "key": authority.key_pem(key).decode()}


def test_the_vault_of_ced75cf_is_recovered_whole(new_v2_bed):
    bed = new_v2_bed(members=1)
    load(bed, FORMATS / "1")
    with bed.start(writing=False).client() as client:
        assert client.read() == {b"in the snapshot": b"1", b"in the log": b"2"}
    check_lease_and_v2_key(bed)


def test_the_vault_of_86f5012_is_recovered_whole_with_its_past_and_its_revocation(new_v2_bed):
    """Recovers a vault whose cluster revoked `orders`, restored a revision, and twice lost its only task."""
    access = {
        "ops": {"admin": True},
        "orders": {"write": ["/orders/"]},
        "web": {"read": ["/web/"], "http": True},
    }
    bed, folder = new_v2_bed(members=1, clients=list(access), access=access), FORMATS / "1-86f5012"
    load(bed, folder)
    stored = bed.record
    assert [each.reason for each in stored.history] == ["first start", "restore", "recovery"]
    assert load_status(bed.vault).verification.revision == read_verification(bed.vault).revision == 2000000007
    assert "paused" in Note.model_validate_json(bed.vault.get("agents/10.1.0.2.json")).reason
    bed.command("verify", "--all")
    bed.command("export", "--revision", 6, "past.db")
    with Database(bed.folder / "past.db") as past:
        assert [*past.events()][-1].kv.key == b"undone by the restore"

    with bed.start(writing=False).client() as client:
        assert {
            kv.key: (kv.value, kv.version, kv.create_revision, kv.mod_revision) for kv in client.items()
        } == {
            b"in the snapshot": (b"1", 2, 2, 5),
            b"before the loss": (b"4", 1, 1000000007, 1000000007),
            b"in the log": (b"2", 1, 2000000008, 2000000008),
        }
    check_lease_and_v2_key(bed)
    assert bed.etcdctl("user", "list").stdout.split() == ["by-hand", "ops", "orders", "root", "web"]
    assert "Authentication Status: true" in bed.etcdctl("auth", "status").stdout
    assert bed.vault.get("token.key") == (folder / "vault/token.key").read_bytes()

    serials = {each.revoked: each.serial for each in stored.certificates if each.client == "orders"}
    assert admitted(bed, secret_with_serial(bed, "orders", serials[False]))
    assert not admitted(bed, secret_with_serial(bed, "orders", serials[True]))
