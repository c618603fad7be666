package display

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	redrawInterval = 200 * time.Millisecond
	eraseLine      = "\r\x1b[K"
)

// Console shares standard output and error between tasks' output, notices and a status line.
// Its methods may be called from several goroutines.
type Console struct {
	mu        sync.Mutex
	stdout    *bufio.Writer
	stderr    io.Writer
	outShares bool       // standard output is a terminal, where the status line is
	width     func() int // of standard error; nil if that is not a terminal
	status    func(width int) string
	shown     bool // the status line is on the screen
	midLine   bool // the cursor follows a task's unfinished line, which a status line would erase
	redraw    *time.Timer
}

// NewConsole returns a Console on the two streams.
func NewConsole(stdout, stderr io.Writer) *Console {
	c := &Console{stdout: bufio.NewWriterSize(stdout, 64<<10), stderr: stderr, outShares: isTerminal(stdout)}
	if isTerminal(stderr) {
		c.width = func() int {
			if width, _, _ := term.GetSize(int(stderr.(*os.File).Fd())); width > 0 {
				return width
			}
			return 80
		}
	}
	return c
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Output writes a task's bytes as they are. They may wait for a Flush.
func (c *Console) Output(data []byte, stderr bool) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(data) > 0 && (stderr || c.outShares) {
		c.erase()
		c.midLine = data[len(data)-1] != '\n'
	}
	if !stderr {
		_, err = c.stdout.Write(data)
	} else if err = c.stdout.Flush(); err == nil { // both may go to one file
		_, err = c.stderr.Write(data)
	}
	return err
}

// Flush writes the output that waits.
func (c *Console) Flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stdout.Flush()
}

// Notice writes one line of Stoker's own to standard error.
func (c *Console) Notice(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.stdout.Flush() // the writer keeps its error for the next Output
	c.erase()
	if c.midLine && c.width != nil {
		fmt.Fprintln(c.stderr)
	}
	c.midLine = false
	fmt.Fprintln(c.stderr, "stoker:", Escape(fmt.Sprintf(format, args...)))
}

// SetStatus keeps what status returns on the last line of a terminal, or with nil takes the line away.
// The line first shows after a moment, so quick work has none.
func (c *Console) SetStatus(status func(width int) string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status = status
	if status == nil {
		c.erase()
	} else if c.width != nil && c.redraw == nil {
		c.redraw = time.AfterFunc(redrawInterval, c.draw)
	}
}

func (c *Console) draw() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.status == nil {
		c.redraw = nil
		return
	}
	if !c.midLine && c.stdout.Buffered() == 0 {
		width := c.width() - 1
		fmt.Fprint(c.stderr, eraseLine, Shorten(Escape(c.status(width)), width), "\r")
		c.shown = true
	}
	c.redraw.Reset(redrawInterval)
}

func (c *Console) erase() {
	if c.shown {
		fmt.Fprint(c.stderr, eraseLine)
		c.shown = false
	}
}
