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
	// A recovery can bring back a waiter's own earlier key, and the library then waits for that key for ever.
	longestTurn = 30 * time.Second
)

// contender takes turns until one fails, and then closes its session. That revokes the lease, which alone is
// sure to remove its key: a recovery can change the create_revision that Resign compares.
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

// hold writes at both ends of a turn. Each write succeeds only while the holder's key exists, so a holder whose
// lease has gone records nothing.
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

// checkTurns wants no holder's write between two of another's.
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
