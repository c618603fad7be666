package cluster

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// binaryVariable names a stoker binary to use in place of one built from this tree.
const binaryVariable = "INTEGRATION_BINARY"

// Binary returns the path of stoker, built from this tree, with the race detector if this program has it.
func Binary(t T) string {
	t.Helper()
	return Must(built())(t)
}

// Root returns the folder that holds go.mod.
func Root(t T) string {
	t.Helper()
	return Must(root())(t)
}

// race reports whether this program, and so the binary, has the race detector.
func race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

var root = sync.OnceValues(func() (string, error) {
	path, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(path))), err
})

var built = sync.OnceValues(func() (string, error) {
	if given := os.Getenv(binaryVariable); given != "" {
		return filepath.Abs(given)
	}
	source, err := root()
	if err != nil {
		return "", err
	}
	dir, err := workspace()
	if err != nil {
		return "", err
	}
	// "go test" repeats a cached verdict unless something that the test looked at has changed.
	if err := filepath.WalkDir(source, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return filepath.SkipDir
		}
		return err
	}); err != nil {
		return "", err
	}
	// Unlike "go build", "go run" keeps the linked binary in Go's cache, where other test packages find it.
	build := exec.Command("go", "run", fmt.Sprint("-race=", race()), "-exec", "cp -t '"+dir+"'", "./cmd/stoker")
	build.Dir = source
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build stoker: %w\n%s", err, output)
	}
	path := filepath.Join(dir, "stoker")
	return path, os.Chmod(path, 0o755)
})
