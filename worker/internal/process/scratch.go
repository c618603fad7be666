//go:build linux

package process

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"
)

// maxSpare bounds the search for a spare folder.
const maxSpare = 64

// scratch is the folder for each attempt's TMPDIR and script.
//
// Making and removing a folder costs a tenth of a short task. So a TMPDIR that its task left as it found it gets a
// new name instead, and is kept a moment for the job's next attempt.
type scratch struct {
	dir      string
	prefix   string // differs from boot to boot, so that a new name never meets an old one
	names    atomic.Uint64
	log      hclog.Logger
	removals sync.WaitGroup

	mu    sync.Mutex
	spare []taskFiles
}

type taskFiles struct {
	job            uint64
	tmpDir, script string // "" for none
}

func openScratch(dir string, log hclog.Logger) (*scratch, error) {
	// Users may pass through to their own files, and list nothing.
	if err := errors.Join(os.MkdirAll(dir, 0o711), os.Chmod(dir, 0o711)); err != nil {
		return nil, fmt.Errorf("cannot make the scratch folder: %w", err)
	}
	s := &scratch{dir: dir, prefix: dir + "/" + strconv.FormatUint(uint64(NewBrand()), 36) + "-", log: log}
	leftovers, err := os.ReadDir(dir)
	s.removals.Go(func() {
		for _, leftover := range leftovers {
			s.removeAll(filepath.Join(dir, leftover.Name()))
		}
	})
	return s, err
}

func (s *scratch) newName() string { return s.prefix + strconv.FormatUint(s.names.Add(1), 10) }

func (s *scratch) acquire(job *job) (files taskFiles, err error) {
	if files = s.takeSpare(job.id); files.tmpDir == "" {
		path := s.newName()
		if err := unix.Mkdir(path, 0o700); err != nil {
			return files, fmt.Errorf("cannot make a task's folder in %s: %w", s.dir, err)
		}
		files = taskFiles{job: job.id, tmpDir: path}
		if err := giveTo(job.account, path); err != nil {
			s.removeAll(path)
			return taskFiles{}, err
		}
	}
	if script := job.spec.Script; len(script) > 0 {
		files.script = files.tmpDir + ".script"
		if err = os.WriteFile(files.script, bytes.TrimPrefix(script, byteOrderMark), 0o700); err == nil {
			err = giveTo(job.account, files.script)
		}
	}
	return files, err
}

func (s *scratch) takeSpare(job uint64) (files taskFiles) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := slices.IndexFunc(s.spare, func(spare taskFiles) bool { return spare.job == job }); at >= 0 {
		files = s.spare[at]
		s.spare = slices.Delete(s.spare, at, at+1)
	}
	return files
}

func giveTo(owner *account, path string) error {
	if owner.credential == nil {
		return nil
	}
	return os.Chown(path, int(owner.credential.Uid), int(owner.credential.Gid))
}

// release never waits for the removal of what a task left.
func (s *scratch) release(files taskFiles, jobHasMore bool) {
	if files.script != "" {
		_ = unix.Unlink(files.script)
	}
	if files.tmpDir != "" && (!jobHasMore || !s.keepSpare(files)) && unix.Rmdir(files.tmpDir) != nil {
		s.removals.Go(func() { s.removeAll(files.tmpDir) })
	}
}

func (s *scratch) keepSpare(files taskFiles) bool {
	if !isUntouched(files.tmpDir) {
		return false
	}
	spare := taskFiles{job: files.job, tmpDir: s.newName()}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.spare) >= maxSpare || unix.Rename(files.tmpDir, spare.tmpDir) != nil {
		return false
	}
	s.spare = append(s.spare, spare)
	return true
}

// isUntouched reports whether a folder is still empty and private.
func isUntouched(dir string) bool {
	fd, err := unix.Open(dir, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_NOATIME|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	var entries [512]byte // room for ".", ".." and any third name
	n, err := unix.Getdents(fd, entries[:])
	if err != nil || unix.Fstat(fd, &stat) != nil || stat.Mode&0o777 != 0o700 {
		return false
	}
	_, names, _ := unix.ParseDirent(entries[:n], 1, nil)
	return names == 0
}

// tidy removes the spare folders.
func (s *scratch) tidy() {
	s.mu.Lock()
	spare := s.spare
	s.spare = nil
	s.mu.Unlock()
	for _, files := range spare {
		s.release(files, false)
	}
}

func (s *scratch) untidy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.spare) > 0
}

func (s *scratch) removeAll(path string) {
	if os.RemoveAll(path) == nil {
		return
	}
	// A worker that is not root cannot empty a read-only folder, and a stray process may have been writing.
	if root, err := os.OpenRoot(path); err == nil && os.Geteuid() != 0 {
		_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.IsDir() {
				_ = root.Chmod(name, 0o700)
			}
			return nil
		})
		root.Close()
	}
	if err := os.RemoveAll(path); err != nil {
		s.log.Warn("cannot remove a task's TMPDIR until the next start", "error", err)
	}
}

func (s *scratch) close() {
	s.tidy()
	s.removals.Wait()
}
