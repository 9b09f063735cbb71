package main

import (
	"context"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
)

func writers() []worker {
	var workers []worker
	for number := range 8 {
		key := "writer/" + strconv.Itoa(number)
		workers = append(workers, func(ctx context.Context, client *clientv3.Client) { put(ctx, client, key) })
	}
	return workers
}

func put(ctx context.Context, client *clientv3.Client, key string) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	entry := Entry{Kind: "put", Sent: now(), Key: key, Value: unique()}
	reply, err := client.Put(ctx, key, entry.Value)
	if err == nil {
		entry.Revision = reply.Header.Revision
	}
	record(entry, err)
}
