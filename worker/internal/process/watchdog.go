//go:build linux

package process

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/stoker/stoker/worker/internal/cgroup"
)

// The watchdog is this same program, started as "stoker-watchdog BRAND CGROUP". It waits for the end of a pipe that
// only the worker holds, so it ends the tasks however the worker dies.
const watchdogName = "stoker-watchdog"

// Taking over here makes a watchdog of any program that holds a worker, a test's included.
func init() {
	if len(os.Args) != 3 || os.Args[0] != watchdogName {
		return
	}
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	_ = os.WriteFile("/proc/self/comm", []byte(watchdogName), 0)
	brand, _ := strconv.ParseUint(os.Args[1], 10, 32)
	_, _ = io.Copy(io.Discard, os.Stdin)
	Brand(brand).KillAll()
	if dir := os.Args[2]; dir != "" {
		cgroup.Destroy(dir)
	}
	syscall.Exit(0)
}

func startWatchdog(brand Brand, cgroups *cgroup.Tree) (trigger *os.File, err error) {
	watched, trigger, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer watched.Close()
	args := []string{watchdogName, fmt.Sprint(uint32(brand)), ""}
	if cgroups != nil {
		args[2] = cgroups.Dir()
	}
	_, err = syscall.ForkExec("/proc/self/exe", args, &syscall.ProcAttr{
		Dir:   "/",
		Env:   []string{"GOMAXPROCS=1"},
		Files: []uintptr{watched.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		trigger.Close()
		return nil, fmt.Errorf("cannot start the watchdog: %w", err)
	}
	return trigger, nil
}
