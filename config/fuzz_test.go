package config_test

import (
	"bytes"
	"testing"
	"unicode/utf8"

	"github.com/stoker/stoker/config"
)

// Whatever settings are accepted can be written out and read again.
func FuzzLoad(f *testing.F) {
	f.Add(sample, "queue.guard=off")
	f.Add("[master.peers]\na = \"h:1\"", `worker.labels={a="b"}`)
	f.Add("[preschedule]\nshare = 0.5", "masters=a:1,b:2")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text, override string) {
		settings, err := config.Load(write(t, dir, text), []string{override})
		if err != nil || !utf8.ValidString(override) { // TOML cannot hold such text
			return
		}
		first, err := config.Marshal(settings)
		if err != nil {
			t.Fatal(err)
		}
		if second, err := config.Marshal(load(t, write(t, dir, string(first)))); err != nil || !bytes.Equal(first, second) {
			t.Errorf("%v\n%s\nbecame\n%s", err, first, second)
		}
	})
}
