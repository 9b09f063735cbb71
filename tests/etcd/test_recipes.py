"""Tests each recipe in examples/recipes, beside a naive client for comparison. Run with `make recipes`."""

import contextlib
import functools
import itertools
import time
from datetime import UTC, datetime

import pytest
from cryptography import x509

from tests.benchmarks.gaps import longest_gap
from tests.etcd.clients import events
from tests.etcd.clients.recipes import LANGUAGES, Function, Program

pytestmark = pytest.mark.recipes

LEASE_SECONDS = 15


def start(bed):
    """Starts the cluster without reuse of addresses, so that a dead task's address drops packets forever."""
    bed.need_vpc()
    bed.scheduler.fresh_addresses = True
    bed.start(writing=False)
    wait_for_dns(bed)
    return bed


def wait_for_dns(bed):
    bed.until(lambda: bed.dns.addresses() == {task.address for task in bed.tasks}, "DNS to name the members")


def holds_lease(bed, program):
    with bed.client() as client:
        return bool(client.read(f"{program.prefix}lease".encode()))


@contextlib.contextmanager
def measured(title, programs):
    began = time.time()
    yield
    print(f"\n{title}, {time.time() - began:.0f} s")
    for program in programs:
        moments = [began, *(line.moment for line in program.lines("wrote", since=began)), time.time()]
        failures = len(program.lines("failed", since=began))
        print(f"{program.name:14} longest gap {longest_gap(moments):4.1f} s, {failures} writes failed")


def outlast_leases(bed):
    expiry = time.time() + LEASE_SECONDS + 1
    bed.until(lambda: time.time() > expiry, "a lease that is not renewed to expire")


def assert_unharmed(bed, program):
    """Asserts that the program still writes and holds its lease, and has seen each write once, in order."""
    last = program.next("wrote").revision
    bed.until(lambda: program.lines("saw")[-1].revision >= last, f"the watch of {program.name}")
    seen = [line.revision for line in program.lines("saw")]
    assert seen == sorted(set(seen)), program.name
    assert {line.revision for line in program.lines("wrote") if line.revision <= last} <= set(seen)
    assert holds_lease(bed, program), program.name
    assert not program.lines("lost", "compacted"), program.name


def failures_outside(move, program):
    """Returns the program's failed writes that were not in flight when leadership moved.

    The program prints only when a write ends, so the previous write's end is taken as the time of sending.
    """
    offset = time.time() - time.monotonic()
    return [
        write
        for before, write in itertools.pairwise(program.lines("wrote", "failed"))
        if write.what == "failed" and not move.caught(before.moment - offset, write.moment - offset)
    ]


def test_each_recipe_outlasts_a_deployment_crashes_and_the_loss_of_every_task(new_bed):
    bed = start(new_bed())
    with contextlib.ExitStack() as running:
        recipes, naive = (
            [running.enter_context(Program(bed, language, form)) for language in LANGUAGES]
            for form in ("recipe", "naive")
        )
        function = running.enter_context(Function(bed))
        for program in recipes + naive:
            program.next("saw")
        assert function.invoke()

        with measured("A deployment", recipes + naive):
            move = events.deploy(bed)
            outlast_leases(bed)
        for program in recipes:
            assert_unharmed(bed, program)
            assert not failures_outside(move, program), program.name
        assert function.invoke()

        # Kill each member in turn, so that every client loses the member that it is connected to. The leader
        # goes last, because an election renews every lease, and its errors could move a client off a member
        # before that member dies.
        with measured("Each member crashes", recipes + naive):
            for task in [*bed.followers(), bed.leader()]:
                was_follower = task is not bed.leader()
                bed.kill(task)
                if was_follower:
                    assert function.invoke(), "the dead address, which DNS still gives, stopped the function"
                bed.settle()
                wait_for_dns(bed)
                for program in recipes:
                    program.next("wrote")
            outlast_leases(bed)
        for program in recipes:
            assert_unharmed(bed, program)
        bed.until(lambda: not any(holds_lease(bed, each) for each in naive), "the naive forms' leases to end")

        with measured("Every task is lost", recipes):
            events.lose_all(bed)
            for program in recipes:
                program.next("wrote")
        for program in recipes:
            bed.until(
                functools.partial(program.lines, "compacted"), f"{program.name} to be told to list again"
            )
        assert function.invoke()


def test_a_frozen_function_outlives_its_members_and_its_certificate(new_bed):
    bed = start(new_bed(members=1, environment={"AGENT_CLIENT_CERTIFICATE_SECONDS": "60"}))
    with Function(bed) as function, Function(bed, "naive") as naive:
        assert function.invoke()
        assert naive.invoke()
        expiry = x509.load_pem_x509_certificate(bed.secret()["cert"].encode()).not_valid_after_utc
        bed.deploy()
        wait_for_dns(bed)
        bed.until(lambda: datetime.now(UTC) > expiry, "the certificate to expire")
        assert function.invoke()
        assert not any(naive.invoke() for _ in range(3))
