package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"stoker": main}) }

// TestScripts runs testdata/script. Each script has a home of its own, and most start a real cluster in it.
func TestScripts(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("a cluster runs only on Linux")
	}
	testscript.Run(t, testscript.Params{
		Dir:   "testdata/script",
		Setup: setup,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":      exits,
			"eventually": eventually,
			"save":       save,
		},
	})
}

func setup(env *testscript.Env) error {
	env.Setenv("STOKER_HOME", filepath.Join(env.WorkDir, "home"))
	env.Setenv("GORACE", "atexit_sleep_ms=0")
	env.Defer(func() {
		down := exec.Command("stoker", "down")
		down.Env = env.Vars
		if output, err := down.CombinedOutput(); err != nil {
			env.T().Fatal("stoker down: ", err, ": ", string(output))
		}
	})
	// `gone PID...` succeeds when none of the processes runs. A zombie counts as gone, since init may be slow to reap.
	const gone = "#!/bin/sh\nfor pid; do ! grep -qs '^State:.[^Z]' /proc/$pid/status || exit 1; done\n"
	return os.WriteFile(filepath.Join(env.WorkDir, "gone"), []byte(gone), 0o644)
}

// exits CODE COMMAND... runs the command, and checks its exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exited, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		code = exited.ExitCode()
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d", code)
	}
}

// eventually PATTERN COMMAND... repeats the command until it succeeds with output that matches.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline, pause := time.Now().Add(time.Minute), 5*time.Millisecond; time.Now().Before(deadline); pause += pause / 2 {
		if ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
		time.Sleep(min(pause, 2*time.Second))
	}
	ts.Fatalf("no match within a minute")
}

// save NAME sets the variable to the last word of the last command's output.
func save(ts *testscript.TestScript, _ bool, args []string) {
	words := strings.Fields(ts.ReadFile("stdout"))
	if len(words) == 0 {
		ts.Fatalf("there is no output to save")
	}
	ts.Setenv(args[0], words[len(words)-1])
}
