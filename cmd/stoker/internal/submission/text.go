// Package submission gathers what a job takes from its submitter: a script, lines of input and the environment.
package submission

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/stoker/stoker/common/ranges"
	"github.com/stoker/stoker/common/units"
)

// The largest files that a job can carry.
const (
	MaxScript = 4 * units.MiB
	MaxInputs = 32 * units.MiB
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// ErrBinary means that a file has NUL bytes, which no argument or script can hold.
var ErrBinary = errors.New("it has NUL bytes, so it is not text")

// ReadScript returns a script as a shell wants it, with no byte order mark and no CR before LF.
func ReadScript(path string) ([]byte, error) {
	text, err := readText(path, MaxScript)
	if err == nil && len(bytes.TrimSpace(text)) == 0 {
		err = errors.New("it is empty")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s as a script: %w", describe(path), err)
	}
	return text, nil
}

// ReadInputs returns the lines that are not blank. Their bytes are kept as they are, since a path need not be UTF-8.
func ReadInputs(path string) ([]string, error) {
	text, err := readText(path, MaxInputs)
	var lines []string
	if err == nil {
		lines, err = nonBlankLines(string(text))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make a task of each line of %s: %w", describe(path), err)
	}
	return lines, nil
}

func nonBlankLines(text string) ([]string, error) {
	lines := func(yield func(string) bool) {
		for line := range strings.SplitSeq(text, "\n") {
			if strings.TrimSpace(line) != "" && !yield(line) {
				return
			}
		}
	}
	count := 0
	for range lines {
		count++
	}
	switch {
	case count == 0:
		return nil, errors.New("it has no lines")
	case count > ranges.MaxCount:
		return nil, fmt.Errorf("it has %d lines, and the limit is %d: split it into several jobs", count, ranges.MaxCount)
	}
	return slices.AppendSeq(make([]string, 0, count), lines), nil
}

// readText reads a file as editors save it, and returns it with LF line ends and no byte order mark.
func readText(path string, limit units.Bytes) ([]byte, error) {
	text, err := readAtMost(path, limit+1)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	}
	switch {
	case err != nil:
		return nil, err
	case bytes.HasPrefix(text, []byte("\xff\xfe")), bytes.HasPrefix(text, []byte("\xfe\xff")):
		return nil, errors.New("it is saved as UTF-16: save it as UTF-8")
	case bytes.IndexByte(text, 0) >= 0:
		return nil, ErrBinary
	case units.Bytes(len(text)) > limit:
		return nil, fmt.Errorf("it is larger than the limit of %v: split it", limit)
	}
	text = bytes.TrimPrefix(text, []byte("\xef\xbb\xbf"))
	if bytes.IndexByte(text, '\n') < 0 {
		// Spreadsheets on a Mac can end lines with CR alone.
		return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), nil
	}
	return bytes.TrimSuffix(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r")), nil
}

func readAtMost(path string, limit units.Bytes) (_ []byte, err error) {
	file := os.Stdin
	if path != Stdin {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	return io.ReadAll(io.LimitReader(file, int64(limit)))
}

func describe(path string) string {
	if path == Stdin {
		return "standard input"
	}
	return fmt.Sprintf("%q", path)
}
