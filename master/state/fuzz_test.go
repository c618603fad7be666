package state

import (
	"bytes"
	"crypto/sha256"
	"io"
	"testing"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/stoker/stoker/master/state/statepb"
)

// The target seals each input, or the checksum would stop nearly all of them.
func FuzzReadSnapshot(f *testing.F) {
	seal := func(w io.Writer, items []byte) {
		sum := sha256.Sum256(items)
		_, _ = protodelim.MarshalTo(w, &statepb.Item{Item: &statepb.Item_Checksum{Checksum: sum[:]}}) // to memory
	}
	head, items, _ := bytes.Cut(sampleSnapshot(f), []byte("\n"))
	var end bytes.Buffer
	seal(&end, nil)
	f.Add(items[:len(items)-end.Len()])
	f.Fuzz(func(t *testing.T, items []byte) {
		file := bytes.NewBufferString(string(head) + "\n" + string(items))
		seal(file, items)
		if s, err := ReadSnapshot(file); err == nil {
			var again bytes.Buffer
			if err := s.WriteSnapshot(&again); err != nil {
				t.Fatal(err)
			}
			if _, err := ReadSnapshot(&again); err != nil {
				t.Errorf("what was accepted does not read back: %v", err)
			}
		}
	})
}
