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
	// pipeQuiet is how long the terminal is left to a pipe's reader, which may print there what it was just sent.
	pipeQuiet = time.Second
	eraseLine = "\r\x1b[K"
)

// Console shares standard output and error between tasks' output, notices and a status line.
// Its methods may be called from several goroutines.
type Console struct {
	mu        sync.Mutex
	stdout    *bufio.Writer
	stderr    io.Writer
	outShares bool // standard output is a terminal, where the status line is
	outPiped  bool
	width     func() int // of standard error; nil if that is not a terminal
	status    func(width int) string
	shown     bool // the status line is on the screen
	midLine   bool // the cursor follows a task's unfinished line, which a status line would erase
	redraw    *time.Timer
	quietTill time.Time
}

// NewConsole returns a Console on the two streams.
func NewConsole(stdout, stderr io.Writer) *Console {
	c := &Console{stdout: bufio.NewWriterSize(stdout, 64<<10), stderr: stderr, outShares: isTerminal(stdout)}
	if isTerminal(stderr) {
		c.outPiped = isPipe(stdout)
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

func isPipe(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

// Output writes a task's bytes as they are. They may wait for a Flush.
func (c *Console) Output(data []byte, stderr bool) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(data) > 0 && (stderr || c.outShares) {
		c.erase()
		c.midLine = data[len(data)-1] != '\n'
	} else if c.outPiped {
		c.erase()
		c.quietTill = time.Now().Add(pipeQuiet)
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
	err := c.stdout.Flush()
	if !c.shown {
		c.draw()
	}
	return err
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
		c.redraw, c.quietTill = time.AfterFunc(redrawInterval, c.tick), time.Now().Add(redrawInterval)
	}
}

func (c *Console) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.status == nil {
		c.redraw = nil
		return
	}
	c.draw()
	c.redraw.Reset(redrawInterval)
}

func (c *Console) draw() {
	if c.status != nil && c.width != nil && !c.midLine && c.stdout.Buffered() == 0 && !time.Now().Before(c.quietTill) {
		width := c.width() - 1
		fmt.Fprint(c.stderr, eraseLine, Shorten(Escape(c.status(width)), width), "\r")
		c.shown = true
	}
}

func (c *Console) erase() {
	if c.shown {
		fmt.Fprint(c.stderr, eraseLine)
		c.shown = false
	}
}
