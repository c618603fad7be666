//go:build linux

package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stoker/stoker/common/lazy"
	"github.com/stoker/stoker/common/units"
)

// watchMemory samples the memory of tasks, and marks those over their limit to be killed, where no cgroup does it.
func (r *Runner) watchMemory(tasks []*task, found map[uint32][]int) {
	if r.Cgroups != nil && r.Cgroups.LimitsMemory() {
		return
	}
	for _, t := range tasks {
		limit, pids := t.Resources.Memory, found[t.number]
		used := sumOver(pids, t.uid, residentMemory)
		if limit > 0 && used > limit {
			// Pages that several processes share must count once before anything is killed. That is slower to read.
			used = sumOver(pids, t.uid, proportionalMemory)
		}
		r.mu.Lock()
		t.peak = max(t.peak, used)
		if limit > 0 && used > limit {
			t.tooBig, t.ending, t.killed = true, true, true
		}
		r.mu.Unlock()
	}
}

// sumOver skips the processes of other users, who could otherwise get a task killed by copying its brand.
func sumOver(pids []int, uid uint32, measure func(pid int) units.Bytes) (sum units.Bytes) {
	for _, pid := range pids {
		var stat unix.Stat_t
		if unix.Stat(fmt.Sprintf("/proc/%d", pid), &stat) == nil && stat.Uid == uid {
			sum += measure(pid)
		}
	}
	return sum
}

func residentMemory(pid int) units.Bytes {
	statm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	fields := strings.Fields(string(statm))
	if len(fields) < 2 {
		return 0
	}
	pages, _ := strconv.Atoi(fields[1])
	return units.Bytes(pages * os.Getpagesize())
}

// Mapped files are left out: the kernel can drop their pages, as it would under a cgroup's limit.
var proportionalLine = lazy.Regexp(`(?m)^Pss_(?:Anon|Shmem): +(\d+) kB`)

func proportionalMemory(pid int) (size units.Bytes) {
	rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	matches := proportionalLine().FindAllSubmatch(rollup, -1)
	if matches == nil { // before Linux 5.3, or without the right to read it
		return residentMemory(pid)
	}
	for _, match := range matches {
		kib, _ := strconv.Atoi(string(match[1]))
		size += units.Bytes(kib) * units.KiB
	}
	return size
}
