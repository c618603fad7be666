package output

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"io"

	"github.com/stoker/stoker/common/ids"
)

// MaxFrame is the most data in one call of Write.
const MaxFrame = 64 << 10

// Stream says where a task wrote.
type Stream uint8

// The streams. Their values are stored.
const (
	Stdout Stream = 0
	Stderr Stream = 1
)

// key names an attempt.
type key struct {
	task    ids.Task
	attempt uint32
}

func (k key) compare(other key) int {
	return cmp.Or(k.task.Compare(other.task), cmp.Compare(k.attempt, other.attempt))
}

// entry describes a frame. It is stored twice: before the frame's data, and in the segment's index.
type entry struct {
	key      key
	position uint32 // of the data, in the segment
	length   uint32
	stream   Stream
	first    bool // of its attempt
}

const (
	entrySize = 26
	// headerSize adds a checksum of the entry and the data.
	headerSize = 4 + entrySize
)

var order = binary.LittleEndian

func (e entry) end() uint32 { return e.position + e.length }

func (e entry) appendTo(b []byte) []byte {
	b = order.AppendUint64(b, uint64(e.key.task.Job))
	for _, field := range [...]uint32{uint32(e.key.task.Index), e.key.attempt, e.position, e.length} {
		b = order.AppendUint32(b, field)
	}
	if e.first {
		return append(b, byte(e.stream), 1)
	}
	return append(b, byte(e.stream), 0)
}

func decodeEntry(b []byte) entry {
	return entry{
		key:      key{ids.Task{Job: ids.Job(order.Uint64(b)), Index: ids.Index(order.Uint32(b[8:]))}, order.Uint32(b[12:])},
		position: order.Uint32(b[16:]),
		length:   order.Uint32(b[20:]),
		stream:   Stream(b[24]),
		first:    b[25] == 1,
	}
}

// encodeFrame overwrites buffer.
func encodeFrame(buffer []byte, e entry, data []byte) []byte {
	frame := append(e.appendTo(append(buffer[:0], 0, 0, 0, 0)), data...)
	order.PutUint32(frame, crc32.Checksum(frame[4:], castagnoli()))
	return frame
}

// scanFrames returns the entries of a segment's frames, up to the first that a crash left unfinished.
func scanFrames(segment io.Reader) (entries []entry) {
	reader, frame := bufio.NewReader(segment), make([]byte, headerSize+MaxFrame)
	for {
		if _, err := io.ReadFull(reader, frame[:headerSize]); err != nil {
			return entries
		}
		e := decodeEntry(frame[4:])
		if e.length > MaxFrame {
			return entries
		}
		_, err := io.ReadFull(reader, frame[headerSize:headerSize+e.length])
		if err != nil || order.Uint32(frame) != crc32.Checksum(frame[4:headerSize+e.length], castagnoli()) {
			return entries
		}
		entries = append(entries, e)
	}
}

// castagnoli is made once, at its first use, and not at the start of every command.
func castagnoli() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) }
