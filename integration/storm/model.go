package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"

	"github.com/stoker/stoker/integration/internal/cluster"
)

type verb string

const (
	submit verb = "submit"
	update verb = "update"
	cancel verb = "cancel"
	read   verb = "read" // by id
	find   verb = "find" // by name, so also before the submit
)

// request is about the one job that is submitted with its key.
type request struct {
	verb verb
	key  int
	id   uint64
	nice uint32
}

type answer struct {
	job
	refused, unknown bool
}

// job is the model's state for one key. Its id is 0 until somebody has been told it.
type job struct {
	exists, cancelled bool
	id                uint64
	nice              uint32
}

// step says whether a single, faultless master could give this answer, and what its state is then.
func (j job) step(r request, a answer) (possible bool, next job) {
	if a.id != 0 && (j.exists || r.verb == submit) {
		j.id = cmp.Or(j.id, a.id)
	}
	switch r.verb {
	case submit:
		j.exists = true
		return a.unknown || a.id == j.id && !a.refused, j
	case update:
		if j.cancelled || !j.exists {
			return a.unknown || a.refused && j.exists, j
		}
		j.nice = r.nice
		return !a.refused, j
	case cancel:
		j.cancelled = j.exists
		return a.unknown || j.exists && !a.refused, j
	default:
		return a.job == j && !a.refused, j
	}
}

var model = porcupine.Model{
	Init: func() any { return job{} },
	Step: func(state, input, output any) (bool, any) { return state.(job).step(input.(request), output.(answer)) },
}

// checkHistory returns a complaint for each key whose calls are not linearizable, or whose id another key has too.
func checkHistory(history []porcupine.Operation) (complaints []string) {
	byKey, keyOf := map[int][]porcupine.Operation{}, map[uint64]int{}
	for _, op := range history {
		key, id := op.Input.(request).key, op.Output.(answer).id
		byKey[key] = append(byKey[key], op)
		if other, taken := keyOf[id]; id != 0 && taken && other != key {
			complaints = append(complaints, fmt.Sprintf("the id %d was given to the keys %d and %d", id, other, key))
		}
		keyOf[id] = key
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if verdict := porcupine.CheckOperationsTimeout(model, byKey[key], cluster.Patience); verdict != porcupine.Ok {
			var calls strings.Builder
			for _, op := range byKey[key] {
				fmt.Fprintf(&calls, "\n  %+v", op)
			}
			complaints = append(complaints, fmt.Sprintf("linearizability of key %d: %s%s", key, verdict, &calls))
		}
	}
	return complaints
}
