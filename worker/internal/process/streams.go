//go:build linux

package process

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/stoker/stoker/rpc/stokerv1"
	"github.com/stoker/stoker/worker/internal/output"
)

const discard = "none"

func keepsOutput(spec *stokerv1.JobSpec) bool { return spec.Output == "" }

// streams is a task's standard input, output and error, while it is being launched.
type streams struct {
	fds    [3]uintptr
	opened []int
}

// open must run with the rights of the task's account.
func (s *streams) open(job *job, t *task, null int) error {
	spec := job.spec
	stdin := null
	var stdout, stderr int
	var err error
	if spec.Stdin != "" && spec.Stdin != discard {
		path, _ := job.expand(spec.Stdin, t)
		if stdin, err = s.openFile(job, "input", path, unix.O_RDONLY); err != nil {
			return err
		}
	}
	destination := func(pattern string, stream output.Stream) (int, error) {
		switch pattern {
		case "":
			return s.own(t.capture.newPipe(stream))
		case discard:
			return null, nil
		}
		path, perTask := job.expand(pattern, t)
		flags := unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND
		// Neither another task's output nor an earlier attempt's is ever cut off (C4).
		if t.Number == 1 && !spec.AppendOutput && (perTask || job.tasks == 1) {
			flags |= unix.O_TRUNC
		}
		return s.openFile(job, "output", path, flags)
	}
	if stdout, err = destination(spec.Output, output.Stdout); err != nil {
		return err
	}
	if spec.Error == "" && !keepsOutput(spec) {
		stderr = stdout
	} else if stderr, err = destination(spec.Error, output.Stderr); err != nil {
		return err
	}
	s.fds = [3]uintptr{uintptr(stdin), uintptr(stdout), uintptr(stderr)}
	return nil
}

func (s *streams) openFile(job *job, role, path string, flags int) (int, error) {
	path = job.resolve(path)
	fd, err := s.own(openForTask(path, flags))
	if err == nil {
		err = refuseProc(fd)
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags&unix.O_APPEND) // the task expects to block
	}
	if err != nil {
		return 0, fmt.Errorf("cannot open the %s file %s on %s: %w", role, path, job.node, err)
	}
	return fd, nil
}

// openForTask never waits for the other end of a FIFO, and follows no link such as /dev/stdout, which would lead to
// the worker's own files.
func openForTask(path string, flags int) (int, error) {
	flags |= unix.O_CLOEXEC | unix.O_NOCTTY | unix.O_NONBLOCK
	how := unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_NO_MAGICLINKS}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o666
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &how)
	if errors.Is(err, unix.ENOSYS) { // before Linux 5.6
		return unix.Open(path, flags, 0o666)
	}
	if errors.Is(err, unix.ELOOP) {
		return 0, errors.New("it is a loop of symbolic links, or a link to an open descriptor such as /dev/stdout")
	}
	return fd, err
}

// refuseProc keeps /proc/self, which is the worker while it opens the file, from a task.
func refuseProc(fd int) error {
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) == nil && fs.Type == unix.PROC_SUPER_MAGIC {
		return errors.New("files under /proc must be opened by the task itself")
	}
	return nil
}

func (s *streams) own(fd int, err error) (int, error) {
	if err == nil {
		s.opened = append(s.opened, fd)
	}
	return fd, err
}

func (s *streams) close() {
	for _, fd := range s.opened {
		unix.Close(fd)
	}
}
