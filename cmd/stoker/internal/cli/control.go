package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stoker/stoker/cmd/stoker/internal/display"
	"github.com/stoker/stoker/cmd/stoker/internal/signals"
	"github.com/stoker/stoker/rpc/stokerv1"
)

func cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cancel JOB|TASK...",
		Short: "Cancel jobs or tasks",
		Long: `Cancel jobs or tasks. Those that run get SIGTERM, and SIGKILL after a grace
period. Work that has ended is left as it is.`,
		Example:           "  stoker cancel 12 14_3",
		SuggestFor:        []string{"kill", "stop", "rm", "delete", "scancel"},
		ValidArgsFunction: completeJobs(nil),
		RunE: online(several(parseTarget), func(s session, targets []target) error {
			request := &stokerv1.CancelRequest{}
			for _, t := range targets {
				request.Selections = append(request.Selections, t.selection())
			}
			_, err := s.Jobs().Cancel(s.ctx, request)
			return err
		}),
	}
}

func retryCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "retry JOB",
		Short:             "Submit a job's failed tasks again, and print the new job's id",
		Example:           `  stoker wait "$(stoker retry 12)"`,
		SuggestFor:        []string{"resubmit", "rerun"},
		ValidArgsFunction: completeJobs([]stokerv1.State{stokerv1.State_STATE_FAILED}),
		RunE: online(one(parseJob), func(s session, job uint64) error {
			reply, err := s.Jobs().Retry(s.ctx, &stokerv1.RetryRequest{Job: job})
			if err != nil {
				return err
			}
			return s.print(reply.Job)
		}),
	}
}

func updateCommand() *cobra.Command {
	request := &stokerv1.UpdateRequest{}
	command := &cobra.Command{
		Use:               "update JOB [--time DURATION] [--max-running N] [--nice N]",
		Short:             "Change a job that has not ended",
		Example:           "  stoker update 12 --time 4h --max-running 100",
		ValidArgsFunction: completeJobs(nil),
		RunE: online(one(parseJob), func(s session, job uint64) error {
			request.Job = job
			_, err := s.Jobs().Update(s.ctx, request)
			return err
		}),
	}
	flags := command.Flags()
	flags.Func("time", "the time limit, also of running tasks: a `DURATION`, or none", into(&request.TimeLimit, parseLimit))
	flags.Func("max-running", "run at most `N` tasks at once; 0 removes the cap", into(&request.MaxRunning, optional(atLeast[uint32](0))))
	flags.Func("nice", "step back in the queue by `N`", into(&request.Nice, optional(atLeast[uint32](0))))
	require(command, "time", "max-running", "nice")
	return command
}

func pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "pause JOB...",
		Short:             "Start no more of a job's tasks; those that run go on",
		Example:           "  stoker pause 12",
		SuggestFor:        []string{"hold", "suspend"},
		ValidArgsFunction: completeJobs(nil),
		RunE:              online(several(parseJob), func(s session, jobs []uint64) error { return s.setPaused(jobs, true) }),
	}
}

func unpauseCommand() *cobra.Command {
	var restored bool
	parse := func(command *cobra.Command, words []string) ([]uint64, error) {
		if !restored {
			return several(parseJob)(command, words)
		}
		if len(words) > 0 {
			return nil, errors.New("--restored stands for the jobs: give either it or their ids")
		}
		return nil, nil
	}
	command := &cobra.Command{
		Use:   "unpause (JOB... | --restored)",
		Short: "Let paused jobs go on",
		Example: `  stoker unpause 12
  stoker unpause --restored`,
		ValidArgsFunction: completeJobs(nil),
		RunE: online(parse, func(s session, jobs []uint64) error {
			if !restored {
				return s.setPaused(jobs, false)
			}
			reply, err := s.Cluster().ResumeRestoredJobs(s.ctx, &stokerv1.ResumeRestoredJobsRequest{})
			if err == nil {
				s.console.Notice("unpaused %s", display.Count(reply.Jobs, "job"))
			}
			return err
		}),
	}
	command.Flags().BoolVar(&restored, "restored", false, "all the jobs that a restore paused; for administrators")
	return command
}

func (s session) setPaused(jobs []uint64, paused bool) error {
	for _, job := range jobs {
		if _, err := s.Jobs().Update(s.ctx, &stokerv1.UpdateRequest{Job: job, Paused: &paused}); err != nil {
			return err
		}
	}
	return nil
}

func requeueCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "requeue JOB|TASK",
		Short:             "Stop running tasks and put them back in the queue, at no cost in retries",
		Example:           "  stoker requeue 12_3",
		ValidArgsFunction: completeJobs(nil),
		RunE: online(one(parseTarget), func(s session, t target) error {
			reply, err := s.Jobs().Requeue(s.ctx, &stokerv1.RequeueRequest{Selection: t.selection()})
			if err == nil && reply.Tasks == 0 {
				err = fmt.Errorf("%v is not running, so there is nothing to requeue; \"stoker retry\" runs failed tasks again", t)
			}
			return err
		}),
	}
}

func signalCommand() *cobra.Command {
	var mainOnly bool
	parse := func(command *cobra.Command, words []string) (request *stokerv1.SendSignalRequest, err error) {
		if len(words) != 2 {
			return nil, wrongCount(command, words)
		}
		number, err := signals.Parse(words[0])
		if err != nil {
			return nil, err
		}
		t, err := parseTarget(words[1])
		request = &stokerv1.SendSignalRequest{Selection: t.selection(), Signal: &stokerv1.Signal{Number: number}}
		if mainOnly {
			request.Signal.Target = stokerv1.SignalTarget_SIGNAL_TARGET_MAIN
		}
		return request, err
	}
	command := &cobra.Command{
		Use:               "signal SIGNAL JOB|TASK",
		Short:             "Send a signal to running tasks",
		Example:           "  stoker signal USR1 12",
		ValidArgsFunction: completeSignalThenJob,
		RunE: online(parse, func(s session, request *stokerv1.SendSignalRequest) error {
			reply, err := s.Jobs().SendSignal(s.ctx, request)
			if err == nil && reply.Tasks == 0 {
				err = fmt.Errorf("no such task of job %d is running, so none got the signal", request.Selection.Job)
			}
			return err
		}),
	}
	command.Flags().BoolVar(&mainOnly, "main", false, "signal only the process that the worker started, not all of the task's")
	return command
}
