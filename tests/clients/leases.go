package main

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	renewedTTLSeconds   = 60
	abandonedTTLSeconds = 2
	leasePoll           = 100 * time.Millisecond
)

func putLeased(ctx context.Context, client *clientv3.Client, key string, ttl int64) (clientv3.LeaseID, int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	lease, err := client.Grant(ctx, ttl)
	if err != nil {
		return clientv3.NoLease, 0, err
	}
	reply, err := client.Put(ctx, key, "alive", clientv3.WithLease(lease.ID))
	if err != nil {
		return clientv3.NoLease, 0, err
	}
	return lease.ID, reply.Header.Revision, nil
}

// leaseKeeper returns a worker that renews one lease for the whole run, and reads the leased key after each
// renewal.
func leaseKeeper() worker {
	const key = "lease/renewed"
	lease := clientv3.NoLease
	return func(ctx context.Context, client *clientv3.Client) {
		if lease == clientv3.NoLease {
			lease, _, _ = putLeased(ctx, client, key, renewedTTLSeconds)
			return
		}
		renewal, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		entry := Entry{Kind: "renewal", Sent: now()}
		reply, err := client.KeepAliveOnce(renewal, lease)
		if err == nil {
			entry.Revision = reply.Revision
		}
		record(entry, err)
		get(ctx, client, "renewed", key)
		time.Sleep(leasePoll)
	}
}

// abandonLease puts a key with a lease that nobody renews, and records how long the key lasts. The entry has
// the revision of the put.
func abandonLease(ctx context.Context, client *clientv3.Client) {
	entry := Entry{Kind: "expired", Sent: now(), Key: "lease/" + unique()}
	_, revision, err := putLeased(ctx, client, entry.Key, abandonedTTLSeconds)
	if err != nil {
		return
	}
	entry.Revision = revision
	for ctx.Err() == nil {
		if reply, err := client.Get(ctx, entry.Key); err == nil && reply.Count == 0 {
			record(entry, nil)
			return
		}
		time.Sleep(leasePoll)
	}
}

func checkLeases(history []Entry) error {
	for _, entry := range only(history, "renewed") {
		if entry.Found == "" {
			return fmt.Errorf("the renewed lease had lost its key at %d", entry.Revision)
		}
	}
	for _, entry := range only(history, "expired") {
		if entry.Ended-entry.Sent < abandonedTTLSeconds {
			return fmt.Errorf("a lease expired early: %+v", entry)
		}
	}
	return nil
}
