package main

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// watch records the events of every key. It relies on etcd's client to resume the watch on another member.
func watch(ctx context.Context, client *clientv3.Client) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	list, err := client.Get(ctx, "", clientv3.WithPrefix())
	if err != nil {
		return
	}
	record(Entry{Kind: "list", Revision: list.Header.Revision}, nil)
	for reply := range client.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(list.Header.Revision+1)) {
		for _, event := range reply.Events {
			item := event.Kv
			record(Entry{Kind: "event", Revision: item.ModRevision, Key: string(item.Key), Value: string(item.Value)}, nil)
		}
		if errors.Is(reply.Err(), rpctypes.ErrCompacted) {
			record(Entry{Kind: "compacted"}, nil)
		}
	}
}

// checkWatch verifies that the watch saw each revision once, in order, with the value that was written. Each
// revision has exactly one event, because the workers change one key at a time and nobody else writes. Only a
// recovery compacts in these drills, so only a watch from before the recovery may end as "compacted".
func checkWatch(history []Entry, loss Loss) error {
	written := map[int64]Entry{}
	for _, entry := range only(history, "put", "swap") {
		if entry.writes() {
			written[entry.Revision] = entry
		}
	}
	position, watching := int64(0), false
	for _, entry := range only(history, "list", "event", "compacted") {
		switch write, known := written[entry.Revision]; {
		case entry.Kind == "list" && watching:
			return fmt.Errorf("the watch ended at %d without being told \"compacted\"", position)
		case entry.Kind == "list":
			position, watching = entry.Revision, true
		case entry.Kind == "compacted" && position >= loss.Next:
			return fmt.Errorf("the watch was compacted at %d with no recovery", position)
		case entry.Kind == "compacted":
			watching = false
		case entry.Revision != position+1:
			return fmt.Errorf("the watch went from %d to %d", position, entry.Revision)
		case known && (write.Key != entry.Key || write.Value != entry.Value):
			return fmt.Errorf("the watch saw %+v for %+v", entry, write)
		default:
			position++
		}
	}
	return nil
}
