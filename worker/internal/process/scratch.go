//go:build linux

package process

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"
)

// scratch is the folder for each attempt's TMPDIR and script.
type scratch struct {
	dir      string
	prefix   string // differs from boot to boot, so that a new name never meets an old one
	log      hclog.Logger
	removals sync.WaitGroup
}

type taskFiles struct {
	tmpDir, script string // "" for none
	owner          *account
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

func (s *scratch) acquire(number uint32, owner *account, script []byte) (files taskFiles, err error) {
	path := s.prefix + strconv.FormatUint(uint64(number), 10)
	if err := unix.Mkdir(path, 0o700); err != nil {
		return files, fmt.Errorf("cannot make a task's folder in %s: %w", s.dir, err)
	}
	files = taskFiles{tmpDir: path, owner: owner}
	err = giveTo(owner, path, 0o700)
	if err == nil && len(script) > 0 {
		files.script = path + ".script"
		if err = os.WriteFile(files.script, bytes.TrimPrefix(script, byteOrderMark), 0o600); err == nil {
			err = giveTo(owner, files.script, 0o700)
		}
	}
	return files, err
}

// giveTo sets the mode as well, which the job's umask may have cut down.
func giveTo(owner *account, path string, mode fs.FileMode) error {
	if err := os.Chmod(path, mode); err != nil || owner.credential == nil {
		return err
	}
	return os.Chown(path, int(owner.credential.Uid), int(owner.credential.Gid))
}

// release never waits for the removal of what a task left.
func (s *scratch) release(files taskFiles) {
	if files.script != "" {
		_ = unix.Unlink(files.script)
	}
	if files.tmpDir != "" && unix.Rmdir(files.tmpDir) != nil {
		s.removals.Go(func() { s.removeAll(files.tmpDir) })
	}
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

func (s *scratch) tidy()        {}
func (s *scratch) untidy() bool { return false }

func (s *scratch) close() { s.removals.Wait() }
