// Package namespace confines outside programs: they get a network that has only loopback, and none outlives its host.
package namespace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// setUp runs as process 1, and ends when its input does. Slurm's getaddrinfo fails if 127.0.0.1 is the only address.
const setUp = `ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost && echo && { cat >/dev/null; true; }`

// Host is network, process, mount and host-name namespaces of their own. It shares this machine's files.
type Host struct {
	keeper   *exec.Cmd
	lifeline io.Closer
}

// Missing names what this machine lacks for a Host and for the programs, or is nil.
func Missing(programs ...string) error {
	for _, program := range append([]string{"unshare", "nsenter", "ip", "hostname"}, programs...) {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("the program %s", program)
		}
	}
	if os.Geteuid() != 0 || exec.Command("unshare", "--net", "--pid", "--fork", "--mount-proc", "true").Run() != nil {
		return errors.New("root's right to make namespaces")
	}
	return nil
}

// New makes a Host named localhost. It ends at Close, or with this process.
func New() (*Host, error) {
	keeper := exec.Command("unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child", "sh", "-c", setUp)
	var complaint bytes.Buffer
	keeper.Stderr = &complaint
	lifeline, err := keeper.StdinPipe()
	if err != nil {
		return nil, err
	}
	ready, err := keeper.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := keeper.Start(); err != nil {
		return nil, err
	}
	host := &Host{keeper, lifeline}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		host.Close()
		return nil, fmt.Errorf("cannot make namespaces: %s", complaint.Bytes())
	}
	return host, nil
}

// Wrap returns the command line that runs a program on the host, in the folder dir.
func (h *Host) Wrap(dir, program string, args ...string) []string {
	at := fmt.Sprintf("/proc/%d/ns/", h.keeper.Process.Pid)
	return append([]string{
		"nsenter", "--net=" + at + "net", "--uts=" + at + "uts", "--mount=" + at + "mnt", "--pid=" + at + "pid_for_children",
		"env", "--chdir=" + dir, "PWD=" + dir, program,
	}, args...)
}

// Close ends every process on the host, and waits for that.
func (h *Host) Close() {
	h.lifeline.Close()
	_ = h.keeper.Wait() // it has nothing to report but that it has ended
}
