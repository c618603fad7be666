package spelling_test

import (
	"testing"

	"github.com/stoker/stoker/common/spelling"
)

func TestNearest(t *testing.T) {
	candidates := []string{"cpus", "gpus", "retries"}
	for _, c := range []struct {
		word, want string
		edits      int
	}{{"gpus", "gpus", 0}, {"cpu", "cpus", 1}, {"xpus", "cpus", 1}, {"rettries", "retries", 1}, {"retrys", "retries", 2}, {"", "cpus", 4}} {
		if got, edits := spelling.Nearest(c.word, candidates); got != c.want || edits != c.edits {
			t.Errorf("Nearest(%q) = %q, %d; want %q, %d", c.word, got, edits, c.want, c.edits)
		}
	}
}
