package slurm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Install links each command in dir to this binary. It changes nothing if another program has one of the names.
func Install(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for _, name := range Names() {
		path := filepath.Join(dir, name)
		target, err := os.Readlink(path)
		if !errors.Is(err, fs.ErrNotExist) && (err != nil || filepath.Base(target) != filepath.Base(self)) {
			return fmt.Errorf("%s is in the way: choose another folder, and put it first in PATH", path)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, name := range Names() {
		path := filepath.Join(dir, name)
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.Symlink(self, path); err != nil {
			return err
		}
	}
	return nil
}
