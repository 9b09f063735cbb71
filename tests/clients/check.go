package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
)

// A Loss describes the revisions that a recovery lost: all after Kept and before Next, where the new
// generation began.
type Loss struct{ Kept, Next int64 }

// check verifies a history against etcd's guarantees. Most checks leave out the entries at lost revisions.
// Those entries were the last of their generation, so the rest must be consistent without them.
func check(history []Entry, loss Loss) error {
	kept := slices.DeleteFunc(slices.Clone(history), func(entry Entry) bool {
		return loss.Kept < entry.Revision && entry.Revision < loss.Next
	})
	return errors.Join(
		checkRevisions(history),
		checkWatch(history, loss),
		checkRegisters(kept),
		checkLeases(kept),
		checkTurns(kept, "mutex"),
		checkTurns(kept, "election"),
	)
}

// checkRevisions verifies that no answer has a lower revision than one that arrived before the request was
// sent. This also proves that a lost generation gave no answer after the next generation's first.
func checkRevisions(history []Entry) error {
	answers := only(history, "get", "put", "swap")
	slices.SortFunc(answers, func(a, b Entry) int { return cmp.Compare(a.Ended, b.Ended) })
	highest := []int64{0} // highest[n] is the highest revision among the first n answers.
	for count, answer := range answers {
		earlier := sort.Search(count, func(index int) bool { return answers[index].Ended >= answer.Sent })
		if answer.Revision < highest[earlier] {
			return fmt.Errorf("the revision went back from %d: %+v", highest[earlier], answer)
		}
		highest = append(highest, max(highest[count], answer.Revision))
	}
	return nil
}
