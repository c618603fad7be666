//go:build linux

// Package cgroup puts each attempt in a cgroup (v2) of its own, below the worker's.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// workerLeaf is where the worker moves, since a cgroup that hands controllers down may hold no process itself.
const workerLeaf = "stoker-worker"

// Tree is the cgroup that holds those of one boot's attempts.
type Tree struct {
	dir         string
	memory, cpu bool // the controllers that attempts' cgroups have

	mu    sync.Mutex
	made  int
	idle  []*Group // empty, and fit to be used again
	dying []*Group
}

// Own returns the folder of this process's cgroup.
func Own() (string, error) {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	_, path, _ := strings.Cut("\n"+string(memberships), "\n0::")
	for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var fs unix.Statfs_t
		if path != "" && unix.Statfs(root, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC {
			return filepath.Join(root, strings.TrimSpace(path)), nil
		}
	}
	return "", errors.New("cgroup v2 is not mounted")
}

// Create makes a Tree, with the memory and cpu controllers if they are delegated to this process.
// It starts a child and waits for it. The error says why cgroups cannot be used here.
func Create(name string) (*Tree, error) {
	own, err := Own()
	if err != nil {
		return nil, err
	}
	t := &Tree{dir: filepath.Join(own, name)}
	if err := os.Mkdir(t.dir, 0o755); err != nil {
		return nil, err
	}
	if err := t.probe(); err != nil {
		Destroy(t.dir)
		return nil, err
	}
	if members := strings.Fields(read(own, "cgroup.procs")); slices.Equal(members, []string{strconv.Itoa(os.Getpid())}) && read(own, "cgroup.controllers") != "" {
		leaf := filepath.Join(own, workerLeaf)
		_ = os.Mkdir(leaf, 0o755)
		_ = write(leaf, "cgroup.procs", members[0])
	}
	enable := func(controller string) bool {
		return write(own, "cgroup.subtree_control", "+"+controller) == nil && write(t.dir, "cgroup.subtree_control", "+"+controller) == nil
	}
	t.memory = enable("memory")
	// Unlike memory, cpu can be enabled beside other processes, but it then makes the cgroups below unusable.
	t.cpu = t.memory && enable("cpu")
	return t, nil
}

// probe checks for cgroup.kill (Linux 5.14), and that a child can be started inside a cgroup.
func (t *Tree) probe() error {
	if _, err := os.Stat(filepath.Join(t.dir, "cgroup.kill")); err != nil {
		return errors.New("the kernel is older than 5.14")
	}
	dir, err := os.Open(t.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	// The path cannot exist, and its error shows that the child came as far as exec.
	_, err = syscall.ForkExec("/dev/null/none", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(dir.Fd())}})
	if !errors.Is(err, unix.ENOTDIR) {
		return fmt.Errorf("cannot start a process in a cgroup: %w", err)
	}
	return nil
}

// Dir returns the Tree's folder, for Destroy.
func (t *Tree) Dir() string { return t.dir }

// LimitsMemory reports whether the kernel enforces and measures attempts' memory.
func (t *Tree) LimitsMemory() bool { return t.memory }

// Tidy removes the cgroups that no attempt uses.
func (t *Tree) Tidy() {
	t.mu.Lock()
	dying, idle := t.dying, t.idle
	t.dying, t.idle = nil, nil
	t.mu.Unlock()
	for _, g := range idle {
		g.close()
	}
	unused := slices.DeleteFunc(append(dying, idle...), func(g *Group) bool { return remove(g.dir) == nil })
	t.mu.Lock()
	t.dying = append(t.dying, unused...)
	t.mu.Unlock()
}

// Untidy reports whether Tidy has work.
func (t *Tree) Untidy() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.idle)+len(t.dying) > 0
}

// Destroy kills all that is in a Tree's folder, and removes it.
func Destroy(dir string) {
	for deadline := time.Now().Add(3 * time.Second); remove(dir) != nil && time.Now().Before(deadline); {
		_ = write(dir, "cgroup.kill", "1")
		time.Sleep(5 * time.Millisecond)
	}
}

// remove removes a cgroup and those below it, if they hold no process.
func remove(dir string) error {
	if err := unix.Rmdir(dir); err == nil || errors.Is(err, unix.ENOENT) {
		return nil
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			_ = remove(filepath.Join(dir, entry.Name()))
		}
	}
	return unix.Rmdir(dir)
}

func read(dir, file string) string {
	text, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.TrimSpace(string(text))
}

func write(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(value)
	return err
}
