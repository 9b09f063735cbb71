package main

import (
	"context"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

const termTTLSeconds = 120

// candidate campaigns once, and then keeps calling Proclaim, even after errors. The value of each entry that
// it records is its lease's id.
func candidate(ctx context.Context, client *clientv3.Client) {
	session, err := concurrency.NewSession(client, concurrency.WithTTL(termTTLSeconds))
	if err != nil {
		return
	}
	lease := strconv.FormatInt(int64(session.Lease()), 10)
	election := concurrency.NewElection(session, "/service/term")
	if election.Campaign(ctx, lease) != nil {
		session.Close()
		return
	}
	for ctx.Err() == nil {
		entry := Entry{Kind: "proclaim", Sent: now(), Value: lease}
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		record(entry, election.Proclaim(attempt, lease))
		cancel()
		time.Sleep(holdTime)
	}
}
