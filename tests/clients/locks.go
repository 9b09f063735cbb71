package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

const (
	sessionTTLSeconds = 10
	holdTime          = 50 * time.Millisecond
	// longestTurn limits the wait for a lock. A recovery can bring back a waiter's own earlier key, and etcd's
	// library would then wait forever for that key to be deleted.
	longestTurn = 30 * time.Second
)

// contender returns a worker that takes turns at a lock until a turn fails, and then closes its session.
// Closing revokes the lease, which is the only sure way to remove the worker's key: a recovery can change the
// create_revision that Resign compares.
func contender(turn func(context.Context, *concurrency.Session) error) worker {
	return func(ctx context.Context, client *clientv3.Client) {
		session, err := concurrency.NewSession(client, concurrency.WithTTL(sessionTTLSeconds))
		if err != nil {
			return
		}
		defer session.Close()
		for err == nil {
			limited, cancel := context.WithTimeout(session.Ctx(), longestTurn)
			err = turn(limited, session)
			cancel()
		}
		record(Entry{Kind: "session"}, err)
	}
}

func holdMutex(ctx context.Context, session *concurrency.Session) error {
	mutex := concurrency.NewMutex(session, "mutex")
	if err := mutex.Lock(ctx); err != nil {
		return err
	}
	err := hold("mutex", func(holder string) (int64, error) {
		reply, err := session.Client().Txn(ctx).If(mutex.IsOwner()).Then(clientv3.OpPut("guarded", holder)).Commit()
		if err != nil {
			return 0, err
		}
		if !reply.Succeeded {
			return 0, errors.New("mutex: not the owner")
		}
		return reply.Header.Revision, nil
	})
	if err != nil {
		return err
	}
	return mutex.Unlock(ctx)
}

func lead(ctx context.Context, session *concurrency.Session) error {
	election := concurrency.NewElection(session, "election")
	if err := election.Campaign(ctx, ""); err != nil {
		return err
	}
	err := hold("election", func(holder string) (int64, error) {
		if err := election.Proclaim(ctx, holder); err != nil {
			return 0, err
		}
		return election.Header().Revision, nil
	})
	if err != nil {
		return err
	}
	return election.Resign(ctx)
}

// hold writes at the start and at the end of a turn, and records both writes. A write succeeds only while the
// holder's key exists, so a holder that has lost its lease records nothing.
func hold(kind string, write func(holder string) (int64, error)) error {
	holder := unique()
	for range 2 {
		sent := now()
		revision, err := write(holder)
		if err != nil {
			return err
		}
		record(Entry{Kind: kind, Sent: sent, Revision: revision, Value: holder}, nil)
		time.Sleep(holdTime)
	}
	return nil
}

// checkTurns verifies mutual exclusion: no holder's write may fall between two writes of another holder.
func checkTurns(history []Entry, kind string) error {
	writes := only(history, kind)
	slices.SortFunc(writes, func(a, b Entry) int { return cmp.Compare(a.Revision, b.Revision) })
	current, begun := "", map[string]bool{}
	for _, write := range writes {
		if write.Value != current && begun[write.Value] {
			return fmt.Errorf("%s and %s both held the %s before %d", write.Value, current, kind, write.Revision)
		}
		current, begun[write.Value] = write.Value, true
	}
	return nil
}
