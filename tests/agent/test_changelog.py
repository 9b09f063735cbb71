"""The change log requires consecutive revisions, both when it is written and when it is read."""

import gzip
import os

import pytest

from etcd_agent.runtime.backup import changelog
from etcd_agent.runtime.errors import Corrupt
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.vault.catalog import Segment

HEADER = changelog.Header(leases={})


def events(*revisions, size=1):
    return [pb.Event(kv=pb.KeyValue(key=b"k", value=bytes(size), mod_revision=each)) for each in revisions]


@pytest.mark.parametrize("revisions", [(3, 4), (2, 4), (2, 3, 2)])
def test_a_watch_that_skips_or_repeats_a_revision_is_noticed(revisions):
    with pytest.raises(changelog.Gap):
        list(changelog.drafts(events(*revisions), first=2))


def test_segments_hold_whole_revisions_as_released_agents_read_them():
    sent = events(2, 3, 3, 3, 4, size=changelog.SEGMENT_BYTES // 2 - 100)
    drafts = list(changelog.drafts(sent, first=2))
    assert [(each.first, each.last) for each in drafts] == [(2, 3), (4, 4)]
    line, body = gzip.decompress(drafts[0].encode(HEADER)).split(b"\n", 1)
    assert line == b'{"format":1,"leases":{}}'
    assert list(map(pb.Event.FromString, pb.WatchResponse.FromString(body).events)) == sent[:4]


def test_a_segment_of_random_and_plain_values_shrinks_and_reads_back():
    size = changelog.SEGMENT_BYTES // 4
    sent = events(2, 3, 4, size=size)
    sent[1].kv.value = os.urandom(size)
    (draft,) = changelog.drafts(sent, first=2)
    body = draft.encode(HEADER)
    assert len(body) < 1.1 * size
    assert list(changelog.decode(body, Segment(1, last=4, first=2, time_ms=0))[1]) == sent


@pytest.mark.parametrize("revisions", [(3, 4), (2, 4), (2, 3), (1, 2, 3, 4), (2, 3, 4, 5), ()])
def test_a_segment_that_does_not_hold_what_its_name_says_is_damaged(tmp_path, revisions):
    draft = changelog.Draft(2, 4)
    for event in events(*revisions):
        draft.add(event)
    (path := tmp_path / "segment").write_bytes(draft.encode(HEADER))
    with pytest.raises(Corrupt):
        list(changelog.events(path, Segment(1, last=4, first=2, time_ms=0)))


@pytest.mark.parametrize("body", [b"", b"junk", gzip.compress(b"junk"), gzip.compress(b"{}\n")[:-1]], ids=len)
def test_so_is_anything_else_under_its_name(tmp_path, body):
    (path := tmp_path / "segment").write_bytes(body)
    with pytest.raises(Corrupt):
        changelog.header(path)
