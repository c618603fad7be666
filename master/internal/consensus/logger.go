package consensus

import (
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const repeatAfter = 30 * time.Second

// raftLogger keeps Raft's running commentary for the debug level, and repeats a complaint only now and then: it makes
// several a second while a master is down.
type raftLogger struct {
	hclog.Logger
	lastSaid *sync.Map // message to time.Time
}

func newRaftLogger(log hclog.Logger) hclog.Logger { return raftLogger{log.Named("raft"), &sync.Map{}} }

func (l raftLogger) With(args ...any) hclog.Logger {
	return raftLogger{l.Logger.With(args...), l.lastSaid}
}
func (l raftLogger) Info(msg string, args ...any)  { l.Debug(msg, args...) }
func (l raftLogger) Warn(msg string, args ...any)  { l.complain(hclog.Warn, msg, args) }
func (l raftLogger) Error(msg string, args ...any) { l.complain(hclog.Error, msg, args) }

func (l raftLogger) complain(level hclog.Level, msg string, args []any) {
	if last, ok := l.lastSaid.Load(msg); ok && time.Since(last.(time.Time)) < repeatAfter {
		level = hclog.Debug
	} else {
		l.lastSaid.Store(msg, time.Now())
	}
	l.Log(level, msg, args...)
}
