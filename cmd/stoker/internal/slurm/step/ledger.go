package step

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const poll = 20 * time.Millisecond

// The bytes of a ledger that steps lock.
const (
	countLock = iota
	turnLock
	firstCPULock
)

// ledger is a file through which the steps of one attempt share its CPUs. It holds the count of steps so far, and
// a step locks one byte for each CPU and GPU that it uses, so the kernel frees them however the step ends.
type ledger struct{ *os.File }

func openLedger() (ledger, error) {
	name := fmt.Sprintf(".srun-%s.%s", filepath.Base(os.Getenv("SLURM_JOB_ID")), filepath.Base(os.Getenv("STOKER_ATTEMPT")))
	file, err := os.OpenFile(filepath.Join(os.TempDir(), name), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		err = fmt.Errorf("cannot keep count of the job's steps: %w: point TMPDIR at a folder that exists", err)
	}
	return ledger{file}, err
}

func (l ledger) nextStep() (id int64, err error) {
	err = l.holding(countLock, func() error {
		var count [8]byte
		if _, err := l.ReadAt(count[:], 0); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		id = int64(binary.LittleEndian.Uint64(count[:]))
		_, err := l.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(id+1)), 0)
		return err
	})
	return id, err
}

// take waits for CPUs and GPUs, which are this process's until it closes the ledger. Steps take turns at it, so two
// never each hold a part of what both need.
func (l ledger) take(cpus, gpus int64, job Capacity) (devices []string, err error) {
	err = l.holding(turnLock, func() error {
		if _, err := l.lockSome(cpus, job.CPUs, firstCPULock); err != nil {
			return err
		}
		taken, err := l.lockSome(gpus, int64(len(job.GPUs)), firstCPULock+job.CPUs)
		for _, gpu := range taken {
			devices = append(devices, job.GPUs[gpu])
		}
		return err
	})
	return devices, err
}

// lockSome locks count of the total bytes from first on, and returns which, counted from 0.
func (l ledger) lockSome(count, total, first int64) ([]int64, error) {
	taken := map[int64]bool{}
	for at := int64(0); int64(len(taken)) < count; at++ {
		if at == total {
			at = 0
			time.Sleep(poll)
		}
		if err := l.lock(syscall.F_SETLK, syscall.F_WRLCK, first+at); err == nil {
			taken[at] = true
		} else if !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EACCES) {
			return nil, err
		}
	}
	return slices.Sorted(maps.Keys(taken)), nil
}

func (l ledger) holding(at int64, do func() error) error {
	if err := l.lock(syscall.F_SETLKW, syscall.F_WRLCK, at); err != nil {
		return err
	}
	return errors.Join(do(), l.lock(syscall.F_SETLK, syscall.F_UNLCK, at))
}

func (l ledger) lock(command int, kind int16, at int64) error {
	for {
		if err := syscall.FcntlFlock(l.Fd(), command, &syscall.Flock_t{Type: kind, Start: at, Len: 1}); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("lock "+l.Name(), err)
		}
	}
}
