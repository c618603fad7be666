package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/stoker/stoker/cmd/stoker/internal/display"
	"github.com/stoker/stoker/cmd/stoker/internal/listing"
	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/rpc/stokerv1"
)

func tasksCommand() *cobra.Command {
	request := &stokerv1.ListTasksRequest{}
	command := &cobra.Command{
		Use:   "tasks JOB",
		Short: "List a job's tasks",
		Example: `  stoker tasks 12 --failed
  stoker tasks 12 --failed --json | jq -r '.[].input'`,
		ValidArgsFunction: completeJobs(allStates),
	}
	failed := command.Flags().Bool("failed", false, "only those that failed")
	addStateFlag(command, &request.States)
	asJSON := addJSONFlag(command)
	command.RunE = online(one(ids.ParseJob), func(s session, job ids.Job) error {
		request.Selection = &stokerv1.Selection{Job: uint64(job)}
		if *failed {
			request.States = append(request.States, stokerv1.State_STATE_FAILED)
		}
		return taskList(job).write(s.out, *asJSON, listing.Tasks(s.ctx, s.Client, request))
	})
	return command
}

func taskList(job ids.Job) listFormat[*stokerv1.Task, taskObject] {
	return listFormat[*stokerv1.Task, taskObject]{
		header: []string{"TASK", "STATE", "ATTEMPTS", "NODE", "TIME", "OUTCOME", "INPUT"},
		cells: func(task *stokerv1.Task) []any {
			latest := latestAttempt(task)
			return []any{
				ids.Task{Job: job, Index: ids.Index(task.Index)}, display.Enum(task.State), len(task.Attempts), latest.GetNode(),
				elapsed(latest.GetStartedAt(), latest.GetEndedAt()), display.Outcome(task.Outcome), task.Input,
			}
		},
		object: func(task *stokerv1.Task) taskObject { return taskOf(job, task) },
	}
}

// latestAttempt is nil for a task that has not started.
func latestAttempt(task *stokerv1.Task) *stokerv1.Attempt {
	if len(task.Attempts) == 0 {
		return nil
	}
	return task.Attempts[len(task.Attempts)-1]
}

type taskObject struct {
	ID       string          `json:"id"`
	Job      ids.Job         `json:"job"`
	Index    uint32          `json:"index"`
	State    string          `json:"state"`
	Input    string          `json:"input"`
	Node     string          `json:"node"`
	LeasedTo string          `json:"leased_to"`
	Outcome  *outcomeObject  `json:"outcome"`
	Attempts []attemptObject `json:"attempts"`
}

type attemptObject struct {
	Number          uint32         `json:"number"`
	Node            string         `json:"node"`
	StartedAt       *time.Time     `json:"started_at"`
	EndedAt         *time.Time     `json:"ended_at"`
	Outcome         *outcomeObject `json:"outcome"`
	Prescheduled    bool           `json:"prescheduled"`
	OutputBytes     uint64         `json:"output_bytes"`
	CPUTime         float64        `json:"cpu_time_s"`
	PeakMemoryBytes int64          `json:"peak_memory_bytes"`
}

type outcomeObject struct {
	Cause    string `json:"cause"`
	ExitCode int32  `json:"exit_code"`
	Signal   int32  `json:"signal"`
	Detail   string `json:"detail"`
}

func taskOf(job ids.Job, task *stokerv1.Task) taskObject {
	return taskObject{
		ID: ids.Task{Job: job, Index: ids.Index(task.Index)}.String(), Job: job, Index: task.Index, State: display.Enum(task.State),
		Input: task.Input, Node: latestAttempt(task).GetNode(), LeasedTo: task.LeasedTo, Outcome: outcomeOf(task.Outcome),
		Attempts: objects(task.Attempts, func(a *stokerv1.Attempt) attemptObject {
			return attemptObject{
				a.Number, a.Node, timeOrNull(a.StartedAt), timeOrNull(a.EndedAt), outcomeOf(a.Outcome),
				a.Prescheduled, a.OutputBytes, a.CpuTime.AsDuration().Seconds(), a.PeakMemoryBytes,
			}
		}),
	}
}

func outcomeOf(outcome *stokerv1.Outcome) *outcomeObject {
	if outcome == nil {
		return nil
	}
	return &outcomeObject{display.Enum(outcome.Cause), outcome.ExitCode, outcome.Signal, outcome.Detail}
}
