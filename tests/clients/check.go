package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
)

// A Loss is what a recovery reports: it kept everything up to one revision, and began again at another.
type Loss struct{ Kept, Next int64 }

// check excuses only what etcd answered at the lost revisions. They are the end of their generation's history,
// so what is left has to hold as if they had never been.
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

// checkRevisions wants no answer older than one given before it was asked for. So the lost generation cannot
// answer once the next has.
func checkRevisions(history []Entry) error {
	answers := only(history, "get", "put", "swap")
	slices.SortFunc(answers, func(a, b Entry) int { return cmp.Compare(a.Ended, b.Ended) })
	highest := []int64{0} // Among the first so many answers.
	for count, answer := range answers {
		earlier := sort.Search(count, func(index int) bool { return answers[index].Ended >= answer.Sent })
		if answer.Revision < highest[earlier] {
			return fmt.Errorf("the revision went back from %d: %+v", highest[earlier], answer)
		}
		highest = append(highest, max(highest[count], answer.Revision))
	}
	return nil
}
