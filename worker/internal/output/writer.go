package output

import (
	"fmt"

	"github.com/stoker/stoker/common/ids"
)

// Writer takes one attempt's output. It is safe for concurrent use.
type Writer struct {
	store *Store
	key   key
	// Store.mu guards the rest.
	begun, cut bool
	kept       uint64
	err        error
}

// Create begins an attempt's output.
func (s *Store) Create(task ids.Task, attempt uint32) *Writer {
	w := &Writer{store: s, key: key{task, attempt}}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.live[w.key] = struct{}{}
	return w
}

// Write keeps at most MaxFrame bytes. Past output.max_size it keeps a notice, and then nothing.
func (w *Writer) Write(stream Stream, data []byte) {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	if w.cut {
		return
	}
	limit := w.store.limits.MaxSize
	room := uint64(limit) - w.kept
	w.append(stream, data[:min(uint64(len(data)), room)])
	if w.cut = uint64(len(data)) > room; w.cut {
		w.append(Stderr, fmt.Appendf(nil, "\nstoker: output is cut here, at output.max_size (%v): use --output FILE to keep all of it\n", limit))
	}
}

// Begin records that the attempt ran here, so that it is known after a crash even if it printed nothing.
func (w *Writer) Begin() {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	if !w.begun {
		w.append(Stdout, nil)
	}
}

// Close ends the output. It returns how much is kept, and the first failure to keep some.
func (w *Writer) Close() (kept uint64, err error) {
	w.Begin()
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	delete(w.store.live, w.key)
	w.store.notify(w.key)
	return w.kept, w.err
}

func (w *Writer) append(stream Stream, data []byte) {
	if err := w.store.append(entry{key: w.key, stream: stream, first: !w.begun}, data); err != nil {
		if w.err == nil && len(data) > 0 {
			w.err = err
		}
		return
	}
	w.begun = true
	w.kept += uint64(len(data))
	w.store.notify(w.key)
}
