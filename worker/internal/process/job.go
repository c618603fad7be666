//go:build linux

package process

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/rpc/stokerv1"
)

const (
	defaultShell = "/bin/sh"
	defaultPath  = "/usr/local/bin:/usr/bin:/bin"
	defaultUmask = 0o022
	placeholder  = "{}"

	cachedJobs = 256
	cacheLife  = 5 * time.Second
)

// job is the part of a launch that is the same for all the tasks of a job.
type job struct {
	id      uint64
	user    string
	tasks   uint32
	node    ids.Node
	spec    *stokerv1.JobSpec
	account *account
	dir     string
	umask   int
	env     []string
	path    string

	interpreter    []string // of a script
	found, foundAs string   // the last program that was found in path
}

// jobCache is emptied whole when it is full or old.
type jobCache struct {
	jobs  map[uint64]*job
	since time.Time
}

func (c *jobCache) forget(job *job) { delete(c.jobs, job.id) }

func (l *launcher) prepare(order *stokerv1.JobOrder) (*job, error) {
	if len(l.jobs.jobs) >= cachedJobs || time.Since(l.jobs.since) > cacheLife {
		l.jobs = jobCache{map[uint64]*job{}, time.Now()}
	}
	if known := l.jobs.jobs[order.Id]; known != nil {
		return known, nil
	}
	spec := order.Spec
	if len(spec.Command)+len(spec.Script) == 0 {
		return nil, errors.New("the job has neither a command nor a script")
	}
	account, err := l.accounts.lookUp(order.User)
	if err != nil {
		return nil, err
	}
	j := &job{id: order.Id, user: order.User, tasks: order.Tasks, node: l.Node, spec: spec, account: account, dir: spec.Dir, umask: defaultUmask}
	if !filepath.IsAbs(j.dir) {
		j.dir = filepath.Join(account.home, j.dir)
	}
	if spec.Umask != nil {
		j.umask = int(*spec.Umask & 0o777)
	}
	if len(spec.Script) > 0 {
		j.interpreter = interpreterOf(spec.Script)
	}
	j.env, j.path = j.sharedEnvironment(l.Datasets)
	l.jobs.jobs[j.id] = j
	return j, nil
}

var byteOrderMark = []byte("\uFEFF")

// interpreterOf reads a "#!" line as the kernel does: a program, and at most one argument.
func interpreterOf(script []byte) []string {
	first, _, _ := bytes.Cut(bytes.TrimPrefix(script, byteOrderMark), []byte("\n"))
	line, marked := strings.CutPrefix(string(first), "#!")
	line = strings.TrimSpace(line)
	if !marked || line == "" {
		return []string{defaultShell}
	}
	if gap := strings.IndexAny(line, " \t"); gap >= 0 {
		return []string{line[:gap], strings.TrimSpace(line[gap:])}
	}
	return []string{line}
}

func (j *job) arguments(t *task) []string {
	args := j.spec.Command
	if t.Input != nil {
		args = withInput(args, *t.Input)
	}
	if j.interpreter != nil {
		return slices.Concat(j.interpreter, []string{t.files.script}, args)
	}
	return args
}

func withInput(command []string, input string) []string {
	args, placed := make([]string, len(command), len(command)+1), false
	for i, arg := range command {
		args[i] = strings.ReplaceAll(arg, placeholder, input)
		placed = placed || strings.Contains(arg, placeholder)
	}
	if !placed {
		args = append(args, input)
	}
	return args
}

// resolve makes a path absolute, without cleaning it: ".." after a symbolic link is for the kernel to follow.
func (j *job) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return j.dir + "/" + path
}

// find looks for a program in the task's PATH.
func (j *job) find(name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	if j.found != "" && name == j.foundAs {
		return j.found, nil
	}
	var denied error
	for dir := range strings.SplitSeq(j.path, ":") {
		candidate := j.resolve(cmp.Or(dir, ".") + "/" + name)
		var stat unix.Stat_t
		if unix.Stat(candidate, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		}
		err := unix.Faccessat(unix.AT_FDCWD, candidate, unix.X_OK, unix.AT_EACCESS)
		if err == nil {
			j.found, j.foundAs = candidate, name
			return candidate, nil
		}
		denied = cmp.Or(denied, fmt.Errorf("cannot run %s: %w", candidate, err))
	}
	if denied != nil {
		return "", denied
	}
	return "", missingProgram{fmt.Errorf("cannot run %q: no such program in the task's PATH on %s", name, j.node)}
}

// checkDir tells a bad working directory from a bad program, which a failed launch does not.
func (j *job) checkDir() error {
	if err := unix.Stat(j.dir+"/.", new(unix.Stat_t)); err != nil {
		return fmt.Errorf("cannot enter the working directory %s on %s: %w", j.dir, j.node, err)
	}
	return nil
}
