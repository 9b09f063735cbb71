"""The soak test. After each round of random faults, the cluster must heal and keep its guarantees."""

import os
import random
from collections import Counter

import pytest

from tests.etcd.bed.nemesis import GENTLE, HARSH, Nemesis
from tests.etcd.clients import gateway
from tests.support.observing import connections_cut

STORM_FAULTS = 20


@pytest.mark.soak
def test_soak(new_bed):
    seed = int(os.environ.get("SOAK_SEED") or random.randrange(10**6))
    faults = int(os.environ.get("SOAK_FAULTS") or 3 * STORM_FAULTS)
    access = {"default": {"admin": True}, "leaky": {"read": ["/"], "http": True}}
    often = {"AGENT_SNAPSHOT_SECONDS": "30", "AGENT_VERIFY_SECONDS": "20"}
    bed = new_bed(environment=often, clients=list(access), access=access)
    bed.need_vpc()
    bed.scheduler.own_disks = True
    print(f"\nSOAK_SEED={seed}, with logs in {bed.folder}")
    bed.start(writing=False).start_writing(pause=0.2)
    bed.until(lambda: bed.stack.secret("leaky"), "the secrets")
    nemesis = Nemesis(bed, random.Random(seed))
    try:
        for number, done in enumerate(range(0, faults, STORM_FAULTS)):
            bed.more_writes()
            harsh, shipped = number % 3 != 1, bed.shipped()
            emptied, verified = nemesis.struck["empty_vault"], bed.lines("backup verified")
            nemesis.storm(min(STORM_FAULTS, faults - done), HARSH if harsh else GENTLE)
            bed.until(lambda: not bed.record.restore, "the restore to end")
            bed.until(lambda: connections_cut(bed.record), "the restarts after a revocation")
            lost = bed.verify(
                may_lose=lambda write, harsh=harsh, shipped=shipped: harsh and write.acknowledged > shipped,
                generations=None,
                unhealthy=nemesis.frozen,
            )
            bed.writers.forget(lost)
            assert not [secret for secret in nemesis.revoked if gateway.admitted(bed, secret)]
            bed.until(lambda: gateway.log_in(bed, bed.stack.secret("leaky")), "the newest password")
            found = [line["problem"] or "" for line in bed.lines("backup verified") if line not in verified]
            # A verification may report a problem only if this round emptied the vault, and never that keys
            # differ.
            emptied = nemesis.struck["empty_vault"] > emptied
            assert not [problem for problem in found if "differ" in problem or (problem and not emptied)]
            print(f"healed after {nemesis.struck.total()} faults, {len(lost)} writes lost as reported")
    except BaseException as error:
        error.add_note(f"SOAK_SEED={seed}, with logs in {bed.folder}")
        raise
    generations = Counter(each.reason for each in bed.record.history)
    print(f"faults {dict(nemesis.struck)}\naimed at {dict(nemesis.aimed)}\ngenerations {dict(generations)}")
    print(f"verifications {len(bed.lines('backup verified'))}")
