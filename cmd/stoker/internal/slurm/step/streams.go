package step

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/stoker/stoker/cmd/stoker/internal/slurm/grammar"
)

const (
	// maxLine is where a labelled line is broken.
	maxLine = 64 << 10
	// drainGrace is how long labelled output may stay open after the tasks, as when a daemon has inherited it.
	drainGrace = 2 * time.Second
)

// streams are the files and copiers of a step's tasks.
type streams struct {
	files   map[string]*os.File
	pipes   []*os.File
	copiers sync.WaitGroup
	writing sync.Mutex
}

// connect gives a task its standard streams. release closes what only the task needs, once it has started.
func (s *Step) connect(task *exec.Cmd, rank int64) (release func(), err error) {
	var own []*os.File
	release = func() {
		for _, file := range own {
			file.Close()
		}
	}
	switch input := s.Input; {
	case input == "" && rank == 0, input == strconv.FormatInt(rank, 10):
		task.Stdin = os.Stdin
	case input == "" || input == "none" || isNumber(input):
	default:
		file, err := os.Open(s.path(input, rank))
		if err != nil {
			return release, err
		}
		task.Stdin, own = file, append(own, file)
	}
	for _, stream := range []struct {
		place    *io.Writer
		pattern  string
		standard *os.File
	}{{&task.Stdout, s.Output, os.Stdout}, {&task.Stderr, cmp.Or(s.Error, s.Output), os.Stderr}} {
		file, err := s.destination(stream.pattern, rank, stream.standard)
		if err == nil && s.Label {
			file, err = s.streams.label(file, fmt.Sprintf("%*d: ", len(strconv.FormatInt(s.Tasks-1, 10)), rank))
			own = append(own, file)
		}
		if err != nil {
			return release, err
		}
		*stream.place = file
	}
	return release, nil
}

func isNumber(text string) bool {
	_, err := strconv.ParseUint(text, 10, 31)
	return err == nil
}

// destination always appends, since the job's own output may go to the same file.
func (s *Step) destination(pattern string, rank int64, standard *os.File) (file *os.File, err error) {
	path := os.DevNull
	switch {
	case pattern == "", pattern == "all", pattern == strconv.FormatInt(rank, 10):
		return standard, nil
	case pattern != "none" && !isNumber(pattern):
		path = s.path(pattern, rank)
	}
	if file = s.streams.files[path]; file != nil {
		return file, nil
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if !s.Append {
		flags |= os.O_TRUNC
	}
	if file, err = os.OpenFile(path, flags, 0o666); err != nil {
		return nil, err
	}
	if s.streams.files == nil {
		s.streams.files = map[string]*os.File{}
	}
	s.streams.files[path] = file
	return file, nil
}

func (s *Step) path(pattern string, rank int64) string {
	job, step := os.Getenv("SLURM_JOB_ID"), strconv.FormatInt(s.id, 10)
	name := grammar.RewriteFileName(pattern, func(letter byte, width int) (string, bool) {
		pad := func(number string) string { return grammar.Pad(number, width) }
		value, known := map[byte]string{
			'A': pad(cmp.Or(os.Getenv("SLURM_ARRAY_JOB_ID"), job)), 'a': pad(cmp.Or(os.Getenv("SLURM_ARRAY_TASK_ID"), grammar.NoIndex)),
			'j': pad(job), 'J': pad(job) + "." + step, 's': pad(step), 't': pad(strconv.FormatInt(rank, 10)), 'n': pad("0"),
			'N': os.Getenv("SLURMD_NODENAME"), 'u': os.Getenv("SLURM_JOB_USER"), 'x': os.Getenv("SLURM_JOB_NAME"),
		}[letter]
		return value, known
	}, func(text string) string { return text })
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.Dir, name)
}

// label returns a pipe whose lines reach to whole, each after the prefix.
func (s *streams) label(to *os.File, prefix string) (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.pipes = append(s.pipes, reader)
	s.copiers.Go(func() {
		defer reader.Close()
		for lines := bufio.NewReaderSize(reader, maxLine); ; {
			line, err := lines.ReadSlice('\n')
			if len(line) > 0 && !s.write(to, prefix, line) || err != nil && !errors.Is(err, bufio.ErrBufferFull) {
				return
			}
		}
	})
	return writer, nil
}

func (s *streams) write(to *os.File, prefix string, line []byte) (ok bool) {
	text := append([]byte(prefix), line...)
	if line[len(line)-1] != '\n' {
		text = append(text, '\n')
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	_, err := to.Write(text)
	return err == nil
}

func (s *streams) close() {
	for _, pipe := range s.pipes {
		_ = pipe.SetReadDeadline(time.Now().Add(drainGrace)) // it fails on one that is drained and closed
	}
	s.copiers.Wait()
	for _, file := range s.files {
		file.Close()
	}
}
