"""Tests that v2 keys whose names begin with `_` are backed up, although etcd never lists them."""

from urllib.parse import quote

import pytest
import urllib3

from etcd_agent.runtime.etcd import raft_log
from etcd_agent.runtime.names import CLIENT_PORT
from etcd_agent.runtime.vault.catalog import V2Dump

KEYS = ["_top", "folder/_beside", "_folder/plain", "_folder/deep/_inner/_key", "folder/_a b?é%"]


@pytest.mark.drill
def test_hidden_keys_survive_a_loss_and_a_stop_whether_in_the_raft_log_or_its_snapshot(new_v2_bed):
    bed = new_v2_bed(members=1).start(writing=False)

    def write(keys):
        return max(bed.v2("PUT", f"{quote(key)}?value={quote(key)}")["modifiedIndex"] for key in keys)

    def check(keys):
        bed.settle()
        assert [bed.v2("GET", quote(key))["value"] for key in keys] == keys
        assert 0 < bed.v2("GET", "_brief")["ttl"] <= 600
        assert bed.v2("GET", "_deleted", part="errorCode") == 100

    early, late = [f"early/{key}" for key in KEYS], KEYS
    write([*early, "_deleted"])
    tls = {"ca_certs": bed.folder / "ca", "cert_file": bed.folder / "cert", "key_file": bed.folder / "key"}
    with urllib3.HTTPSConnectionPool(bed.tasks[0].address, CLIENT_PORT, **tls) as pool:
        for _ in range(raft_log.LARGEST.snapshot_count + 1):
            pool.request("PUT", "/v2/keys/busy?value=1")
    bed.until(lambda: any(bed.tasks[0].volume.glob("members/*/data/member/snap/*.snap")), "a Raft snapshot")
    bed.v2("DELETE", "_deleted")
    bed.v2("PUT", "_brief?value=1&ttl=600")
    index = write(late)
    bed.until(lambda: any(each.index >= index for each in V2Dump.listed(bed.vault)), "the backup")
    bed.lose_all()
    check([*early, *late])

    # After the recovery, the hidden keys are only in a Raft snapshot, and no longer in the Raft log.
    write(["_last"])
    bed.stop_all()
    check([*early, *late, "_last"])
