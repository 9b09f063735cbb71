// This program uses etcd's Go client as an application would, knowing only a client's secret.
//
//	go-client write SECRET            eight writers that never retry
//	go-client mix SECRET              registers, a watch, leases, a mutex and an election
//	go-client campaign SECRET         one candidate, which never resigns
//	go-client check HISTORY KEPT NEXT what mix printed, with the revisions between KEPT and NEXT lost
//
// The first three modes print a history, one Entry per line, until they receive SIGTERM.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// A worker is called again and again, and records what it sees.
type worker func(ctx context.Context, client *clientv3.Client)

const pause = 10 * time.Millisecond

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "write":
		err = run(args[1], writers())
	case len(args) == 2 && args[0] == "mix":
		err = run(args[1], mix())
	case len(args) == 2 && args[0] == "campaign":
		err = run(args[1], []worker{candidate})
	case len(args) == 4 && args[0] == "check":
		err = checkFile(args[1], args[2], args[3])
	default:
		err = errors.New("usage: go-client write SECRET | mix SECRET | campaign SECRET | check HISTORY KEPT NEXT")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func mix() []worker {
	workers := []worker{watch, leaseKeeper(), abandonLease}
	for range 3 {
		workers = append(workers, useRegister, contender(holdMutex), contender(lead))
	}
	return workers
}

func run(secretFile string, workers []worker) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	client, err := connect(ctx, secretFile)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	for _, work := range workers {
		running.Go(func() {
			for ctx.Err() == nil {
				work(ctx, client)
				time.Sleep(pause)
			}
		})
	}
	running.Wait()
	return nil
}

func checkFile(historyFile, kept, next string) error {
	history, readErr := readHistory(historyFile)
	keptRevision, keptErr := strconv.ParseInt(kept, 10, 64)
	nextRevision, nextErr := strconv.ParseInt(next, 10, 64)
	if err := errors.Join(readErr, keptErr, nextErr); err != nil {
		return err
	}
	return check(history, Loss{Kept: keptRevision, Next: nextRevision})
}
