//go:build linux

package process

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/stoker/stoker/rpc/stokerv1"
	"github.com/stoker/stoker/worker/tasktracker"
)

// launcher starts every process, from one thread that lives as long as the Runner. That keeps launches in order, and
// lets each set what a child can only inherit: the brand and the umask. A parent-death signal also follows the
// thread that forked, so no other would do (C2).
type launcher struct {
	*Runner
	null      int
	unbranded unix.Rlimit
	accounts  *accounts
	jobs      jobCache
	env       []string // reused from launch to launch
}

func newLauncher(r *Runner) (*launcher, error) {
	l := &launcher{Runner: r}
	var err error
	if l.unbranded, err = checkBranding(); err != nil {
		return nil, err
	}
	if l.accounts, err = newAccounts(r.Accounts); err != nil {
		return nil, err
	}
	if l.null, err = unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0); err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", os.DevNull, err)
	}
	return l, nil
}

func (l *launcher) run() {
	runtime.LockOSThread() // for good: the thread ends with the goroutine
	defer unix.Close(l.null)
	var batch []*task
	for {
		select {
		case <-l.closed:
			return
		case <-l.launchDue:
		}
		l.mu.Lock()
		batch, l.toLaunch = l.toLaunch, batch[:0]
		l.mu.Unlock()
		for _, t := range batch {
			if err := l.launch(t); err != nil {
				t.exit = exitOfFailure(err)
				l.finish(t)
			}
		}
		clear(batch)
	}
}

func (l *launcher) launch(t *task) error {
	l.mu.Lock()
	ending := t.ending
	l.mu.Unlock()
	if ending {
		return errors.New("it was stopped before it started")
	}
	if keepsOutput(t.Job.Spec) {
		t.capture = newCapture(l.Output.Create(t.Task, t.Number))
	}
	job, err := l.prepare(t.Job)
	if err != nil {
		return err
	}
	t.uid = job.account.uid
	if t.files, err = l.scratch.acquire(job); err != nil {
		return nodeFault{err}
	}
	if l.Cgroups != nil {
		if t.cgroup, err = l.Cgroups.Acquire(t.Task.Job, t.Resources); err != nil {
			return nodeFault{err}
		}
	}
	defer unix.Umask(unix.Umask(job.umask))
	args := job.arguments(t)
	var program string
	var streams streams
	defer streams.close()
	err = l.accounts.actAs(job.account, func() (err error) {
		if program, err = job.find(args[0]); err == nil {
			err = streams.open(job, t, l.null)
		}
		return err
	})
	if err == nil {
		l.env = job.environment(l.env[:0], t)
		err = l.exec(t, job, program, args, streams.fds[:])
	}
	if err != nil && !isNodeFault(err) {
		l.jobs.forget(job) // what it remembers may be what is wrong
		if dirErr := l.accounts.actAs(job.account, job.checkDir); dirErr != nil {
			return dirErr
		}
	}
	return err
}

func (l *launcher) exec(t *task, job *job, program string, args []string, files []uintptr) error {
	attr := syscall.ProcAttr{Dir: job.dir, Env: l.env, Files: files, Sys: &syscall.SysProcAttr{
		Setsid: true, Pdeathsig: syscall.SIGKILL, Credential: job.account.credential,
	}}
	if t.cgroup != nil {
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, t.cgroup.FD()
	}
	err := l.fork(t, program, args, &attr)
	if errors.Is(err, unix.ENOEXEC) { // a script with no "#!" line, run as execvp would
		err = l.fork(t, defaultShell, append([]string{defaultShell, program}, args[1:]...), &attr)
	}
	exists := func() error { return unix.Stat(job.resolve(program), new(unix.Stat_t)) }
	if errors.Is(err, unix.ENOENT) && l.accounts.actAs(job.account, exists) == nil {
		return missingProgram{fmt.Errorf("cannot run %s: its interpreter is missing (check its #! line, and for CRLF line ends)", program)}
	}
	if errors.Is(err, unix.ENOENT) {
		return missingProgram{fmt.Errorf("cannot run %s: %w", program, err)}
	}
	if err != nil && !canFork() {
		return nodeFault{fmt.Errorf("cannot start a process: %w", err)}
	}
	if err != nil {
		return fmt.Errorf("cannot run %s: %w", program, err)
	}
	return nil
}

func (l *launcher) fork(t *task, program string, args []string, attr *syscall.ProcAttr) error {
	l.forking.Lock()
	defer l.forking.Unlock()
	if err := unix.Setrlimit(brandLimit, &unix.Rlimit{Cur: l.Brand.mark(t.number), Max: l.unbranded.Max}); err != nil {
		return nodeFault{err}
	}
	pid, err := syscall.ForkExec(program, args, attr)
	_ = unix.Setrlimit(brandLimit, &l.unbranded)
	if err != nil {
		return err
	}
	if t.capture != nil {
		t.capture.start()
	}
	l.mu.Lock()
	t.pid, t.group, l.byPID[pid] = pid, pid, t
	signalled := len(t.signals) > 0
	l.mu.Unlock()
	l.childBorn.send()
	if signalled {
		l.sweepDue.send()
	}
	return nil
}

// nodeFault marks a failure that is not the job's (C10), and missingProgram one that a shell would give 127.
type (
	nodeFault      struct{ error }
	missingProgram struct{ error }
)

func isNodeFault(err error) bool {
	_, marked := errors.AsType[nodeFault](err)
	return marked
}

// canFork tells the node's limits from a job's or a user's, which fail a launch with the same errors.
func canFork() bool {
	_, err := syscall.ForkExec(os.DevNull+"/none", nil, nil)
	return errors.Is(err, unix.ENOTDIR) // the child came as far as exec
}

func exitOfFailure(err error) tasktracker.Exit {
	exit := tasktracker.Exit{Cause: stokerv1.Cause_CAUSE_LAUNCH_FAILED, Code: 126, Detail: fmt.Sprintf("%.1000s", err)}
	if _, missing := errors.AsType[missingProgram](err); missing {
		exit.Code = 127
	} else if isNodeFault(err) {
		exit.Cause = stokerv1.Cause_CAUSE_NODE_FAULT
	}
	return exit
}
