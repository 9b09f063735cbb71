package main

import (
	"bytes"
	"encoding/json"
	"log"
	"os"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// An Entry is one thing that a worker did or saw.
type Entry struct {
	Kind     string  `json:"kind"`
	Sent     float64 `json:"sent"`
	Ended    float64 `json:"ended"`
	Revision int64   `json:"revision"`
	Key      string  `json:"key,omitempty"`
	Value    string  `json:"value,omitempty"`    // The value that was written.
	Expected string  `json:"expected,omitempty"` // The value that a swap compared with.
	Found    string  `json:"found,omitempty"`    // The value that was read.
	Error    string  `json:"error,omitempty"`    // A write with an error may or may not have been applied.
}

var (
	output  = log.New(os.Stdout, "", 0)
	counter atomic.Int64
)

// now returns the time in seconds, on the same clock as Python's time.monotonic.
func now() float64 {
	var moment unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &moment); err != nil {
		log.Fatal(err)
	}
	return float64(moment.Nano()) / 1e9
}

func unique() string {
	return strconv.FormatInt(counter.Add(1), 10)
}

func record(entry Entry, err error) {
	entry.Ended = now()
	if err != nil {
		entry.Error = err.Error()
	}
	line, err := json.Marshal(entry)
	if err != nil {
		log.Fatal(err)
	}
	output.Print(string(line))
}

func readHistory(file string) ([]Entry, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var history []Entry
	for line := range bytes.Lines(text) {
		var entry Entry
		if err := json.Unmarshal(line, &entry); err != nil {
			return nil, err
		}
		history = append(history, entry)
	}
	return history, nil
}

// only returns the entries of these kinds that did not fail.
func only(history []Entry, kinds ...string) []Entry {
	return slices.DeleteFunc(slices.Clone(history), func(entry Entry) bool {
		return entry.Error != "" || !slices.Contains(kinds, entry.Kind)
	})
}
