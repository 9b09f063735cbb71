"""Runs seeded random operations on a cluster, and checks that its backups rebuild past revisions exactly."""

import os
import random
import tempfile
from pathlib import Path

import pytest

from etcd_agent.runtime.backup import plan, snapshot
from etcd_agent.runtime.backup.rebuild import Rebuild
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.vault.record import Point
from tests.etcd.bed.bare import Bare

ROUNDS = int(os.environ.get("HISTORY_ROUNDS") or 8)
SEEDS = os.environ.get("HISTORY_SEEDS", "1").split()


class History:
    def __init__(self, bed, chance):
        self.bed, self.chance = bed, chance
        self.leases, self.users, self.compacted = {0: 0}, set(), 0

    def key(self):
        return b"%d/%d" % (self.chance.randrange(6), self.chance.randrange(12))

    def a_put(self, key):
        value = self.chance.randbytes(self.chance.choice([0, 10, 10, 3000, 60_000]))
        return pb.PutRequest(key=key, value=value, lease=self.chance.choice([0, *self.leases]))

    def put(self, client):
        client.kv.Put(self.a_put(self.key()))

    def transact(self, client):
        puts = [pb.RequestOp(request_put=self.a_put(key)) for key in sorted({self.key() for _ in range(5)})]
        # With no upper bound, etcd lets a deletion share its revision with a put of the same key.
        wipe = pb.DeleteRangeRequest(key=b"%d/" % self.chance.randrange(4, 7), range_end=b"\0")
        client.kv.Txn(pb.TxnRequest(success=[pb.RequestOp(request_delete_range=wipe), *puts]))

    def delete(self, client):
        client.delete(self.key()[: self.chance.choice([2, 3, 4])])

    def grant(self, client):
        ttl = self.chance.randrange(1000, 2000)
        self.leases[client.grant(ttl)] = ttl

    def revoke(self, client):
        if lease := self.chance.choice(list(self.leases)):
            client.leases.LeaseRevoke(pb.LeaseRevokeRequest(ID=lease))
            del self.leases[lease]

    def compact(self, client):
        if (head := client.status().header.revision) > self.compacted:
            self.compacted = self.chance.randint(self.compacted + 1, head)
            client.kv.Compact(pb.CompactionRequest(revision=self.compacted))

    def add_user(self, _):
        self.users.add(name := f"user{len(self.users)}")
        self.bed.etcdctl("user", "add", name, "--no-password")

    def move_leader(self, _):
        target = self.bed.status(self.chance.choice(self.bed.followers())).header.member_id
        with self.bed.client(self.bed.leader()) as client:
            client.maintenance.MoveLeader(pb.MoveLeaderRequest(targetID=target))
        self.bed.settle()

    def play(self):
        common = {self.put: 8, self.transact: 3, self.delete: 2, self.grant: 2, self.revoke: 1}
        steps = self.chance.choices(list(common), list(common.values()), k=80)
        steps += self.chance.sample([self.compact, self.add_user, self.move_leader], 2)
        self.chance.shuffle(steps)
        with self.bed.client() as client:
            for step in steps:
                step(client)


def reached(bed, revision):
    """Returns the snapshot from which the vault would rebuild this revision.

    Returns None if the revision is not backed up yet, lies in a gap of the change log, or has been pruned.
    """
    target = Point(generation=1, revision=revision)
    try:
        chosen = plan.choose(bed.vault, bed.record, target)
    except plan.NoBackup:
        return None
    return chosen.snapshot if chosen.reaches == target else None


def served(bed, revision, folder):
    """Rebuilds the revision, and returns the keys, lease TTLs and users that etcd serves from the result.

    Returns None if the backups do not reach that revision.
    """
    rebuild, target = (
        Rebuild(bed.vault, bed.record, folder, damage := {}),
        Point(generation=1, revision=revision),
    )
    try:
        reaches = rebuild.build(target, check_pages=True).reaches
    except plan.NoBackup:
        reaches = None
    assert set(damage.values()) <= {"it is missing"}
    if reaches != target:
        return None
    snapshot.append_checksum(rebuild.path)
    with Bare(folder) as bare, bare.restore(rebuild.path).client() as client:
        assert client.status().header.revision == revision
        items = client.items()
        return (
            items,
            {each.lease: client.ttl(each.lease) for each in items},
            set(bare.etcdctl("user", "list").split()),
        )


@pytest.mark.drill
@pytest.mark.parametrize("seed", SEEDS)
def test_the_vault_rebuilds_every_key_as_it_was(new_bed, tmp_path, seed):
    bed = new_bed(environment={"AGENT_SNAPSHOT_SECONDS": "7", "AGENT_RETENTION_SECONDS": "10"})
    history, past_points = History(bed.start(writing=False), random.Random(seed)), 0
    for _ in range(ROUNDS):
        began = bed.status(bed.leader()).header.revision
        history.play()
        with bed.client(bed.leader()) as client:
            items, head = client.items(), client.status().header.revision
            earlier = history.chance.randint(max(began, history.compacted), head)
            earlier_items = client.items(revision=earlier)

        # A snapshot's `auth` is twice etcd's auth revision, which starts at 1 and grows by one for each user.
        auth = 2 * (1 + len(history.users))
        bed.until(lambda h=head, a=auth: (base := reached(bed, h)) and base.auth == a, "the backup")
        ttls = {each.lease: history.leases[each.lease] for each in items}
        assert served(bed, head, Path(tempfile.mkdtemp(dir=tmp_path))) == (items, ttls, history.users)
        if past := served(bed, earlier, Path(tempfile.mkdtemp(dir=tmp_path))):
            assert past[0] == earlier_items
            past_points += 1
    assert past_points >= ROUNDS // 2
    bed.until(lambda: bed.lines("backups pruned"), "pruning")
    bed.kill(*bed.tasks)
    with bed.settle().client() as client:
        assert client.items() == items
