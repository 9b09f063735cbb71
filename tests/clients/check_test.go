package main

import (
	"strings"
	"testing"
)

var loss = Loss{Kept: 10, Next: 100}

func wrote(revision int64, value string) Entry {
	return Entry{Kind: "put", Revision: revision, Key: "k", Value: value}
}

func read(revision int64, found string) Entry {
	return Entry{Kind: "get", Revision: revision, Key: "k", Found: found}
}

func swapped(revision int64, from, to string) Entry {
	return Entry{Kind: "swap", Revision: revision, Key: "k", Expected: from, Found: from, Value: to}
}

func failed(entry Entry) Entry {
	entry.Revision, entry.Error = 0, "timed out"
	return entry
}

func at(revision int64, kind, value string) Entry {
	return Entry{Kind: kind, Revision: revision, Key: "k", Value: value}
}

// checkInTurn gives the entries consecutive times that do not overlap, and then checks them.
func checkInTurn(history []Entry) error {
	for index := range history {
		history[index].Sent, history[index].Ended = float64(2*index), float64(2*index+1)
	}
	return check(history, loss)
}

var compacted = Entry{Kind: "compacted"}

func TestWhatEtcdMayDoPasses(t *testing.T) {
	for name, history := range map[string][]Entry{
		"a swap":                    {wrote(1, "a"), swapped(2, "a", "b"), read(2, "b")},
		"a refused swap":            {wrote(1, "a"), {Kind: "swap", Revision: 1, Key: "k", Expected: "z", Found: "a", Value: "b"}, read(1, "a")},
		"a failed write is dropped": {wrote(1, "a"), failed(wrote(0, "b")), read(1, "a")},
		"a failed write lands late": {failed(wrote(0, "b")), wrote(1, "a"), read(2, "b")},
		"the tail is lost":          {wrote(10, "a"), wrote(11, "b"), read(11, "b"), read(100, "a")},
		"a recovery ends a watch":   {at(10, "list", ""), at(11, "event", ""), compacted, at(100, "list", ""), at(101, "event", "")},
		"a holder loses its lease":  {at(1, "mutex", "a"), at(3, "mutex", "b"), at(4, "mutex", "b")},
		"a leased key in the tail":  {at(11, "expired", "")},
	} {
		if err := checkInTurn(history); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEachBrokenPromiseIsNamed(t *testing.T) {
	for name, broken := range map[string]struct {
		complaint string
		history   []Entry
	}{
		"a stale read":             {"not linearizable", []Entry{wrote(1, "a"), wrote(2, "b"), read(2, "a")}},
		"two swaps win":            {"not linearizable", []Entry{wrote(1, "a"), swapped(2, "a", "b"), swapped(3, "a", "c")}},
		"a read of the future":     {"not linearizable", []Entry{read(1, "a"), failed(wrote(0, "a"))}},
		"a failed swap skips":      {"not linearizable", []Entry{wrote(1, "a"), failed(swapped(0, "z", "b")), read(2, "b")}},
		"a kept write is lost":     {"not linearizable", []Entry{wrote(9, "a"), wrote(10, "b"), read(100, "a")}},
		"a later write is lost":    {"not linearizable", []Entry{wrote(10, "a"), wrote(101, "b"), read(101, "a")}},
		"the lost tail comes back": {"not linearizable", []Entry{wrote(11, "a"), read(100, "a")}},
		"both generations answer":  {"went back", []Entry{read(100, ""), wrote(11, "a")}},
		"a missed event":           {"from 1 to 3", []Entry{at(1, "list", ""), at(3, "event", "")}},
		"a repeated event":         {"from 2 to 2", []Entry{at(1, "list", ""), at(2, "event", ""), at(2, "event", "")}},
		"a silent recovery":        {"from 10 to 101", []Entry{at(10, "list", ""), at(101, "event", "")}},
		"a wrong event":            {"the watch saw", []Entry{at(1, "list", ""), wrote(2, "a"), at(2, "event", "b")}},
		"a watch just ends":        {"without being told", []Entry{at(1, "list", ""), at(5, "list", "")}},
		"a needless compaction":    {"no recovery", []Entry{at(100, "list", ""), compacted}},
		"a renewed lease ends":     {"lost its key", []Entry{at(100, "renewed", "")}},
		"a lease ends early":       {"expired early", []Entry{at(10, "expired", "")}},
		"two hold the mutex":       {"both held the mutex", []Entry{at(1, "mutex", "a"), at(3, "mutex", "a"), at(2, "mutex", "b")}},
		"two lead across a loss":   {"both held the election", []Entry{at(9, "election", "a"), at(101, "election", "b"), at(102, "election", "a")}},
	} {
		if err := checkInTurn(broken.history); err == nil || !strings.Contains(err.Error(), broken.complaint) {
			t.Errorf("%s: wanted %q, got %v", name, broken.complaint, err)
		}
	}
}
