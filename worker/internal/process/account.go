//go:build linux

package process

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stoker/stoker/common/ids"
)

const (
	accountLife   = time.Minute
	lookUpTimeout = 10 * time.Second
)

// Policy says which account a job's tasks run as.
type Policy struct {
	// RunAsSelf runs every task as the worker's own account.
	RunAsSelf bool
	// AllowRoot lets tasks run as root.
	AllowRoot bool
}

// OnlyUser returns the one user whose tasks this worker can run, or "" if it can run anybody's.
func (p Policy) OnlyUser() string {
	if p.RunAsSelf || os.Geteuid() == 0 {
		return ""
	}
	return ownAccount().name
}

type account struct {
	name, home string
	uid        uint32
	credential *syscall.Credential // nil for the worker's own account
}

func ownAccount() *account {
	self := &account{name: strconv.Itoa(os.Geteuid()), home: "/", uid: uint32(os.Geteuid())}
	if current, err := user.Current(); err == nil {
		self.name, self.home = current.Username, cmp.Or(current.HomeDir, "/")
	}
	return self
}

// accounts belongs to the launcher's thread.
type accounts struct {
	Policy
	self   *account
	groups []int
	known  map[string]*account
	since  time.Time
}

func newAccounts(policy Policy) (*accounts, error) {
	groups, err := unix.Getgroups()
	return &accounts{Policy: policy, self: ownAccount(), groups: groups}, err
}

func (a *accounts) lookUp(name string) (*account, error) {
	switch {
	case a.RunAsSelf, a.self.uid != 0 && name == a.self.name:
		return a.self, nil
	case name == "":
		return nil, errors.New(`its grid has no account to run tasks as: an administrator gives it one with "stoker grid set NAME --account USER"`)
	case a.self.uid != 0:
		return nil, fmt.Errorf("this worker is not root, so it runs only the tasks of %s, not of %s", a.self.name, name)
	}
	if time.Since(a.since) > accountLife {
		a.known, a.since = map[string]*account{}, time.Now()
	}
	if a.known[name] == nil {
		found, err := askSystem(name)
		if err != nil {
			return nil, err
		}
		if found.uid == 0 && !a.AllowRoot {
			return nil, fmt.Errorf("tasks do not run as root here, and the job is %s's: submit as another user, or set worker.allow_root", name)
		}
		a.known[name] = found
	}
	return a.known[name], nil
}

// askSystem uses getent and id because, without cgo, package os/user knows nothing of LDAP or SSSD.
func askSystem(name string) (*account, error) {
	if err := ids.CheckName("user", name); err != nil {
		return nil, err
	}
	entry, err := outputOf("getent", "passwd", name)
	if err != nil {
		return nil, err
	}
	fields := strings.Split(entry, ":")
	if len(fields) < 6 {
		return nil, fmt.Errorf("the user %s has no account on this node", name)
	}
	groups, err := outputOf("id", "-G", fields[0])
	if err != nil {
		return nil, err
	}
	var numbers []uint32
	for _, digits := range append(fields[2:4:4], strings.Fields(groups)...) {
		number, err := strconv.ParseUint(digits, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("the account of %s has %q for a user or group id", name, digits)
		}
		numbers = append(numbers, uint32(number))
	}
	return &account{
		name: fields[0], home: cmp.Or(fields[5], "/"), uid: numbers[0],
		credential: &syscall.Credential{Uid: numbers[0], Gid: numbers[1], Groups: numbers[2:]},
	}, nil
}

// outputOf leaves the child to the reaper, so it has the output to go by and no exit status.
func outputOf(program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	stdout, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return "", nodeFault{fmt.Errorf("cannot look up accounts: %w", err)}
	}
	defer stdout.Close()
	timeout := time.AfterFunc(lookUpTimeout, func() { _ = command.Process.Kill() })
	text, _ := io.ReadAll(stdout)
	if !timeout.Stop() {
		return "", nodeFault{fmt.Errorf("cannot look up accounts: %s gave no answer in %v", program, lookUpTimeout)}
	}
	return strings.TrimSpace(string(text)), command.Process.Release()
}

// actAs runs work with an account's rights in place of the worker's. Only the calling thread changes.
func (a *accounts) actAs(account *account, work func() error) error {
	credential := account.credential
	if credential == nil {
		return work()
	}
	groups := make([]int, len(credential.Groups))
	for i, group := range credential.Groups {
		groups[i] = int(group)
	}
	gid := os.Getegid()
	defer func() {
		if err := cmp.Or(setThreadID(unix.SYS_SETRESUID, 0), setThreadID(unix.SYS_SETRESGID, gid), unix.Setgroups(a.groups)); err != nil {
			panic(fmt.Sprintf("the launcher cannot get its own rights back: %v", err))
		}
	}()
	if err := cmp.Or(unix.Setgroups(groups), setThreadID(unix.SYS_SETRESGID, int(credential.Gid)), setThreadID(unix.SYS_SETRESUID, int(credential.Uid))); err != nil {
		return nodeFault{fmt.Errorf("cannot act as %s: %w", account.name, err)}
	}
	return work()
}

// setThreadID sets an effective id. The library's own calls would set it for every thread.
func setThreadID(call uintptr, id int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}
