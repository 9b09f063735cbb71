"""Tests of the metrics that the agent derives from etcd's, and of which member counts leases and history."""

from types import SimpleNamespace

from etcd_agent.runtime.duties.census import census_taker
from etcd_agent.runtime.duties.metrics import Durations
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.names import Metric


def page(**totals):
    return "# HELP\n" + "".join(
        f'grpc_server_handling_seconds_{part}{{grpc_method="{method}",grpc_service="s",grpc_type="t"}} {n}\n'
        for method, pair in totals.items()
        for part, n in zip(("sum", "count"), pair, strict=True)
    )


def test_latency_is_the_mean_of_clients_requests_since_the_last_page():
    durations = Durations()
    durations.means(page(Range=(5, 10), Put=(1, 1)))
    later = page(Range=(5, 10), Put=(2, 3), Txn=(1, 2), Watch=(900, 1), Status=(7, 7), RangeStream=(9, 1))
    assert durations.means(later) == {Metric.FSYNC: 0, Metric.WRITE_LATENCY: 500}


def test_a_restart_of_etcd_gives_no_false_latency():
    durations = Durations()
    durations.means(page(Range=(5, 10)))
    assert Metric.READ_LATENCY not in durations.means(page(Range=(1, 20)))
    assert durations.means(page(Range=(2, 24)))[Metric.READ_LATENCY] == 250


def test_one_follower_takes_the_census_and_a_leader_only_if_it_has_none():
    def answer(id, **fields):
        return SimpleNamespace(status=pb.StatusResponse(header={"member_id": id}, leader=1, **fields))

    alone = {"a": answer(1), "b": answer(2, isLearner=True), "c": SimpleNamespace(status=None)}
    assert census_taker(alone) == "a"
    assert census_taker(alone | {"e": answer(5), "d": answer(4)}) == "d"
    assert census_taker({}) is None
