package master

import (
	"os"
	"runtime"
	"runtime/debug"
)

// paceCollector lets garbage grow to 24 MiB plus two fifths of the live heap. At Go's default a small state is collected
// many times a second under load, and a large one takes twice its size. The ballast is never touched, so it uses no memory.
func paceCollector() (stop func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	ballast, before := make([]byte, 60<<20), debug.SetGCPercent(40)
	return func() {
		runtime.KeepAlive(ballast)
		debug.SetGCPercent(before)
	}
}
