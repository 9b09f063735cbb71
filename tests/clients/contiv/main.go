// This program uses etcd's v2 Go client as Contiv does: with one endpoint, no time-outs, and watches that
// give up at the first error.
//
//	contiv-client ENDPOINT TASK...
//
// Each task is a kind and a key, such as state:/networks. The program prints a JSON line for each watch
// event, write and error.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/client/v2"
)

// A report prints the value of a watch event or a write, or the error that occurred instead.
type report func(value string, err error)

var tasks = map[string]func(keys client.KeysAPI, key string, tell report){
	"service": watchService,
	"state":   watchState,
	"lock":    watchLock,
	"write":   write,
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: contiv-client ENDPOINT TASK...")
	}
	etcd, err := client.New(client.Config{Endpoints: os.Args[1:2]})
	if err != nil {
		log.Fatal(err)
	}
	var running sync.WaitGroup
	for _, task := range os.Args[2:] {
		kind, key, _ := strings.Cut(task, ":")
		run, known := tasks[kind]
		if !known {
			log.Fatalf("unknown kind of task: %s", task)
		}
		running.Go(func() { run(client.NewKeysAPI(etcd), key, reporter(task)) })
	}
	running.Wait()
}

func reporter(task string) report {
	return func(value string, err error) {
		line := map[string]string{"task": task, "value": value}
		if err != nil {
			line["error"] = err.Error()
		}
		if err := json.NewEncoder(os.Stdout).Encode(line); err != nil {
			log.Fatal(err)
		}
	}
}

// watchService lists a folder and watches it from that listing's index, which is how Contiv finds its peers.
func watchService(keys client.KeysAPI, key string, tell report) {
	listed, err := keys.Get(context.Background(), key, &client.GetOptions{Recursive: true})
	if err != nil {
		tell("", err)
		return
	}
	follow(keys.Watcher(key, &client.WatcherOptions{AfterIndex: listed.Index, Recursive: true}), tell)
}

// watchState watches without a starting index. Contiv's state and lock watches have none until their first
// event.
func watchState(keys client.KeysAPI, key string, tell report) {
	follow(keys.Watcher(key, &client.WatcherOptions{Recursive: true}), tell)
}

func watchLock(keys client.KeysAPI, key string, tell report) {
	follow(keys.Watcher(key, nil), tell)
}

func follow(watcher client.Watcher, tell report) {
	for {
		event, err := watcher.Next(context.Background())
		if err != nil {
			tell("", err)
			return
		}
		tell(event.Node.Value, nil)
	}
}

// write keeps writing numbers. Each write creates a new key, so a write that is applied twice leaves two
// keys.
func write(keys client.KeysAPI, key string, tell report) {
	for number := 0; ; number++ {
		value := strconv.Itoa(number)
		_, err := keys.CreateInOrder(context.Background(), key, value, nil)
		tell(value, err)
		time.Sleep(20 * time.Millisecond)
	}
}
