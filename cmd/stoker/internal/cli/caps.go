package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stoker/stoker/rpc/stokerv1"
)

// noCap is how the API is asked to remove a cap.
const noCap = -1

// addCapFlags adds the caps that a grid and a user have in common, and returns the flags' names.
func addCapFlags(command *cobra.Command, caps *stokerv1.Caps) (names []string) {
	for _, c := range []struct {
		flag, what string
		to         **int64
	}{
		{"max-cpus", "CPUs running, leased or held", &caps.RunningCpus},
		{"max-waiting", "tasks waiting", &caps.WaitingTasks},
		{"max-holds", "holds", &caps.Holds},
		{"max-reserved", "CPUs reserved", &caps.ReservedCpus},
	} {
		command.Flags().Func(c.flag, "at most `N` "+c.what+"; none removes the cap", into(c.to, optional(parseCap)))
		names = append(names, c.flag)
	}
	return names
}

func parseCap(text string) (int64, error) {
	if strings.EqualFold(text, "none") {
		return noCap, nil
	}
	return atLeast[int64](0)(text)
}

var loadHeader = []string{"CPUS", "WAITING", "HOLDS", "RESERVED"}

// loadCells shows each load, and its cap if there is one.
func loadCells(load *stokerv1.Load, caps *stokerv1.Caps) []any {
	limits := capsOf(caps)
	cell := func(load int64, limit *int64) string {
		if limit == nil {
			return fmt.Sprint(load)
		}
		return fmt.Sprintf("%d/%d", load, *limit)
	}
	return []any{
		cell(load.GetRunningCpus(), limits.RunningCPUs), cell(load.GetWaitingTasks(), limits.WaitingTasks),
		cell(load.GetHolds(), limits.Holds), cell(load.GetReservedCpus(), limits.ReservedCPUs),
	}
}

// loadObject is a load, or with pointers the caps on one.
type loadObject[N int64 | *int64] struct {
	RunningCPUs  N `json:"running_cpus"`
	WaitingTasks N `json:"waiting_tasks"`
	Holds        N `json:"holds"`
	ReservedCPUs N `json:"reserved_cpus"`
}

func capsOf(caps *stokerv1.Caps) loadObject[*int64] {
	if caps == nil {
		return loadObject[*int64]{}
	}
	return loadObject[*int64]{caps.RunningCpus, caps.WaitingTasks, caps.Holds, caps.ReservedCpus}
}

func loadOf(load *stokerv1.Load) loadObject[int64] {
	return loadObject[int64]{load.GetRunningCpus(), load.GetWaitingTasks(), load.GetHolds(), load.GetReservedCpus()}
}
