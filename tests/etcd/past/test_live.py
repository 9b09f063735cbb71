"""Tests `history`, `get` and `usage` on a vault that a real agent writes."""

import json
import shlex

import pytest

from etcd_agent.runtime.vault.status import read_status
from tests.support import command


@pytest.mark.drill
def test_a_deleted_key_is_found_and_read_with_access_declared_and_no_etcd_at_hand(new_bed):
    bed = new_bed(members=1, clients=["ops"], access={"ops": {"admin": True}}).start(writing=False)
    bed.until(lambda: "Status: true" in bed.etcdctl("auth", "status", check=False).stdout, "authentication")
    with bed.client() as client:
        put = client.put(b"/config/x", b"the value").revision
        client.put(b"/orders/1", b"1")
    deleted = json.loads(bed.etcdctl("del", "/config/x", "--write-out=json").stdout)["header"]["revision"]
    bed.shipped()
    bed.until(lambda: read_status(bed.vault), "a report")

    listed = bed.command("history", "/config/", PATH="")
    rows = [line.split()[1:] for line in listed.splitlines() if line.endswith("  /config/x")]
    assert rows == [[str(put), "put", "9", "/config/x"], [str(deleted), "delete", "/config/x"]]
    assert "Gap" not in listed
    assert command.run(bed.aws, *shlex.split(listed.splitlines()[-1])[1:], PATH="") == "the value"
    used = json.loads(bed.command("usage", "--json", PATH=""))
    assert used["prefixes"] == [{"prefix": "/orders/", "keys": 1, "bytes": 10}]
    assert used["database"]["quota_bytes"] == 512 << 20
