package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/anishathalye/porcupine"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func useRegister(ctx context.Context, client *clientv3.Client) {
	key := "register/" + strconv.Itoa(rand.IntN(2))
	if found := get(ctx, client, "get", key); found != "" && rand.IntN(2) == 0 {
		swap(ctx, client, key, found)
	} else {
		put(ctx, client, key)
	}
}

func get(ctx context.Context, client *clientv3.Client, kind, key string) string {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	entry := Entry{Kind: kind, Sent: now(), Key: key}
	reply, err := client.Get(ctx, key)
	if err == nil {
		entry.Revision, entry.Found = reply.Header.Revision, valueOf(reply.Kvs)
	}
	record(entry, err)
	return entry.Found
}

func swap(ctx context.Context, client *clientv3.Client, key, expected string) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	entry := Entry{Kind: "swap", Sent: now(), Key: key, Value: unique(), Expected: expected, Found: expected}
	reply, err := client.Txn(ctx).
		If(clientv3.Compare(clientv3.Value(key), "=", expected)).
		Then(clientv3.OpPut(key, entry.Value)).
		Else(clientv3.OpGet(key)).
		Commit()
	if err == nil {
		entry.Revision = reply.Header.Revision
		if !reply.Succeeded {
			entry.Found = valueOf(reply.Responses[0].GetResponseRange().Kvs)
		}
	}
	record(entry, err)
}

func valueOf(items []*mvccpb.KeyValue) string {
	if len(items) == 0 {
		return ""
	}
	return string(items[0].Value)
}

func (entry Entry) writes() bool {
	return entry.Kind == "put" || entry.Kind == "swap" && entry.Found == entry.Expected
}

var register = porcupine.Model{
	Init: func() any { return "" },
	Step: func(value, input, _ any) (bool, any) {
		entry := input.(Entry)
		possible := entry.Kind == "put" || entry.Found == value
		if entry.writes() {
			return possible, entry.Value
		}
		return possible, value
	},
}

// checkRegisters verifies that the operations on each key are linearizable.
//
// A write that returned an error may still have been applied. Values are unique, so if any client read the
// write's value, the write counts as applied at some time after it was sent. Otherwise the write is left out,
// which changes no result and keeps the search small.
func checkRegisters(history []Entry) error {
	operations, found := map[string][]porcupine.Operation{}, map[string]bool{}
	add := func(entry Entry, ended int64) {
		operation := porcupine.Operation{Input: entry, Call: int64(entry.Sent * 1e9), Return: ended}
		operations[entry.Key] = append(operations[entry.Key], operation)
	}
	for _, entry := range only(history, "get", "put", "swap") {
		add(entry, int64(entry.Ended*1e9))
		found[entry.Found] = true
	}
	for _, entry := range history {
		if entry.Error != "" && entry.writes() && found[entry.Value] {
			add(entry, math.MaxInt64)
		}
	}
	for key := range operations {
		if !porcupine.CheckOperations(register, operations[key]) {
			return fmt.Errorf("%s is not linearizable", key)
		}
	}
	return nil
}
