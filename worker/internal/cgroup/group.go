//go:build linux

package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/resource"
	"github.com/stoker/stoker/common/units"
)

const (
	cpuPeriod = 100 * time.Millisecond
	// Making and removing a cgroup costs a good part of a short task. So one that was used for less than reuseWithin
	// serves the job's next attempt too.
	reuseWithin = time.Second
	// maxIdle bounds the search for one.
	maxIdle = 64
)

// Group is the cgroup of one attempt at a time.
type Group struct {
	tree    *Tree
	dir     string
	fd      int
	files   map[string]int // stay open from the first Release on, since opening costs more than reading
	job     ids.Job
	limited bool // in memory
	since   time.Time
	earlier Usage // of the attempts before this one
}

// Usage is what an attempt used.
type Usage struct {
	CPUTime     time.Duration
	PeakMemory  units.Bytes // 0: not measured
	OutOfMemory bool        // it needed more than its limit
}

// Acquire returns an empty cgroup that is limited to need.
func (t *Tree) Acquire(job ids.Job, need resource.Set) (*Group, error) {
	t.mu.Lock()
	if at := slices.IndexFunc(t.idle, func(g *Group) bool { return g.job == job }); at >= 0 {
		g := t.idle[at]
		t.idle = slices.Delete(t.idle, at, at+1)
		t.mu.Unlock()
		g.since = time.Now()
		return g, nil
	}
	t.made++
	g := &Group{tree: t, dir: filepath.Join(t.dir, fmt.Sprintf("job-%d.%d", job, t.made)), files: map[string]int{}, job: job, since: time.Now()}
	t.mu.Unlock()

	err := unix.Mkdir(g.dir, 0o755)
	if err == nil {
		err = g.limit(need)
	}
	if err == nil {
		g.fd, err = unix.Open(g.dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		_ = unix.Rmdir(g.dir)
		return nil, fmt.Errorf("cannot make the cgroup %s: %w", g.dir, err)
	}
	return g, nil
}

func (g *Group) limit(need resource.Set) (err error) {
	if g.tree.cpu && need.CPUs > 0 {
		err = write(g.dir, "cpu.max", fmt.Sprint(need.CPUs*cpuPeriod.Microseconds(), cpuPeriod.Microseconds()))
	}
	if g.limited = g.tree.memory && need.Memory > 0; g.limited {
		_ = write(g.dir, "memory.swap.max", "0") // absent where swap is not accounted
		err = errors.Join(err, write(g.dir, "memory.max", fmt.Sprint(int64(need.Memory))), write(g.dir, "memory.oom.group", "1"))
	}
	return err
}

// FD is for SysProcAttr.CgroupFD.
func (g *Group) FD() int { return g.fd }

// Release kills what is left in the cgroup, and gives it back.
func (g *Group) Release() Usage {
	total := Usage{CPUTime: time.Duration(g.number("cpu.stat", "usage_usec ")) * time.Microsecond}
	usage := Usage{CPUTime: total.CPUTime - g.earlier.CPUTime}
	if g.tree.memory {
		// The kernel keeps one peak for the cgroup's life, which is this attempt's only if it has risen.
		if total.PeakMemory = units.Bytes(g.number("memory.peak", "")); total.PeakMemory > g.earlier.PeakMemory {
			usage.PeakMemory = total.PeakMemory
		}
		usage.OutOfMemory = g.limited && g.number("memory.events", "\noom ") > 0
	}
	g.earlier = total
	populated := g.number("cgroup.events", "populated ") != 0
	if populated {
		_ = write(g.dir, "cgroup.kill", "1")
	}
	t := g.tree
	t.mu.Lock()
	defer t.mu.Unlock()
	if populated || usage.OutOfMemory || time.Since(g.since) >= reuseWithin || len(t.idle) >= maxIdle {
		g.close()
		t.dying = append(t.dying, g)
	} else {
		t.idle = append(t.idle, g)
	}
	return usage
}

func (g *Group) close() {
	for _, fd := range g.files {
		unix.Close(fd)
	}
	unix.Close(g.fd)
}

// number reads the number that follows a label in one of the cgroup's files, or 0.
func (g *Group) number(file, label string) int64 {
	fd, open := g.files[file]
	if !open {
		var err error
		if fd, err = unix.Openat(g.fd, file, unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return 0
		}
		g.files[file] = fd
	}
	var buffer [256]byte
	n, _ := unix.Pread(fd, buffer[:], 0)
	_, rest, _ := bytes.Cut(buffer[:max(n, 0)], []byte(label))
	digits, _, _ := bytes.Cut(rest, []byte("\n"))
	number, _ := strconv.ParseInt(string(digits), 10, 64)
	return number
}
