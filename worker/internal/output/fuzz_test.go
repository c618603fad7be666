package output

import (
	"bytes"
	"testing"
)

// Whatever a crash leaves after a whole frame, the frame is found, and no more data than the segment has.
func FuzzScanFrames(f *testing.F) {
	whole := entry{position: headerSize, length: 2, first: true}
	frame := encodeFrame(nil, whole, []byte("ok"))
	f.Add(frame)
	f.Add(frame[:len(frame)-1])
	f.Fuzz(func(t *testing.T, rest []byte) {
		entries, size := scanFrames(bytes.NewReader(append(bytes.Clone(frame), rest...))), 0
		for _, e := range entries {
			size += headerSize + int(e.length)
		}
		if len(entries) == 0 || entries[0] != whole || size > len(frame)+len(rest) {
			t.Errorf("got %+v", entries)
		}
	})
}
