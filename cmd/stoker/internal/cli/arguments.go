package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stoker/stoker/cmd/stoker/internal/display"
	"github.com/stoker/stoker/cmd/stoker/internal/listing"
	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// parser reads a command's arguments. Its errors are wrong usage.
type parser[Arguments any] = func(*cobra.Command, []string) (Arguments, error)

func wrongCount(command *cobra.Command, words []string) error {
	return fmt.Errorf("got %s, and the form is \"%s %s\"", display.Count(len(words), "argument"), command.Parent().CommandPath(), command.Use)
}

func one[T any](parse func(string) (T, error)) parser[T] {
	return func(command *cobra.Command, words []string) (none T, _ error) {
		if len(words) != 1 {
			return none, wrongCount(command, words)
		}
		return parse(words[0])
	}
}

func several[T any](parse func(string) (T, error)) parser[[]T] {
	return func(command *cobra.Command, words []string) (values []T, err error) {
		if len(words) == 0 {
			return nil, wrongCount(command, words)
		}
		values = make([]T, len(words))
		for i, word := range words {
			if values[i], err = parse(word); err != nil {
				return nil, err
			}
		}
		return values, nil
	}
}

func parseText(text string) (string, error) { return text, nil }

func parseJob(text string) (uint64, error) {
	job, err := ids.ParseJob(text)
	return uint64(job), err
}

// parseID reads the id of something other than a job; kind says what, as in "an offer".
func parseID(kind string) func(string) (uint64, error) {
	return func(text string) (uint64, error) {
		id, err := strconv.ParseUint(text, 10, 64)
		if err != nil || id == 0 {
			return 0, fmt.Errorf("%q is not the id of %s: write a number, such as 12", text, kind)
		}
		return id, nil
	}
}

// target is a whole job, or one of its tasks.
type target struct {
	ids.Task
	wholeJob bool
}

func parseTarget(text string) (target, error) {
	if strings.Contains(text, "_") {
		task, err := ids.ParseTask(text)
		return target{Task: task}, err
	}
	job, err := ids.ParseJob(text)
	return target{ids.Task{Job: job}, true}, err
}

func (t target) String() string {
	if t.wholeJob {
		return fmt.Sprintf("job %d", t.Job)
	}
	return "task " + t.Task.String()
}

func (t target) selection() *stokerv1.Selection {
	if t.wholeJob {
		return &stokerv1.Selection{Job: uint64(t.Job)}
	}
	return listing.Select(t.Task)
}

// index is nil for a whole job.
func (t target) index() *uint32 {
	if t.wholeJob {
		return nil
	}
	return new(uint32(t.Index))
}
