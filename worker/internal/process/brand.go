//go:build linux

package process

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stoker/stoker/common/lazy"
)

// brandLimit has had no effect since Linux 2.4. Its soft value passes through fork, exec, setsid and setuid, so it
// can say which attempt a process belongs to.
const brandLimit = unix.RLIMIT_LOCKS

// Brand marks the processes of one boot of a worker. The zero value marks none.
type Brand uint32

// NewBrand makes one up.
func NewBrand() Brand { return Brand(1 + rand.Int32N(1<<31-1)) }

func (b Brand) mark(number uint32) uint64 { return uint64(b)<<32 | uint64(number) }

func checkBranding() (current unix.Rlimit, err error) {
	if err := unix.Getrlimit(brandLimit, &current); err != nil || current.Max != unix.RLIM_INFINITY {
		return current, errors.New("the worker tracks tasks' processes by their limit on file locks, so its hard limit must be unlimited: see ulimit -Hx")
	}
	return current, nil
}

// scan returns the other processes that bear the brand, by their attempt's number.
func (b Brand) scan() (map[uint32][]int, error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer proc.Close()
	names, err := proc.Readdirnames(0)
	found, self, root := map[uint32][]int{}, os.Getpid(), os.Geteuid() == 0
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil && pid != self {
			if mark := markOf(pid, root); b != 0 && Brand(mark>>32) == b {
				found[uint32(mark)] = append(found[uint32(mark)], pid)
			}
		}
	}
	return found, err
}

var brandLimitLine = lazy.Regexp(`Max file locks +(\d+)`)

func markOf(pid int, root bool) uint64 {
	var limit unix.Rlimit
	err := unix.Prlimit(pid, brandLimit, nil, &limit)
	if root && errors.Is(err, unix.EPERM) { // root in a container lacks CAP_SYS_RESOURCE, but may still kill
		limits, _ := os.ReadFile(fmt.Sprintf("/proc/%d/limits", pid))
		if match := brandLimitLine().FindSubmatch(limits); match != nil {
			limit.Cur, _ = strconv.ParseUint(string(match[1]), 10, 64)
		}
	}
	return limit.Cur
}

// KillAll kills every process that bears the brand, and those that they start meanwhile.
func (b Brand) KillAll() {
	killed := map[int]bool{} // a zombie stays until its parent reaps it, and is not waited for
	for fresh := true; fresh; {
		fresh = false
		found, _ := b.scan()
		for _, pids := range found {
			for _, pid := range pids {
				fresh = fresh || !killed[pid]
				killed[pid] = true
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
		if fresh {
			time.Sleep(5 * time.Millisecond)
		}
	}
}
