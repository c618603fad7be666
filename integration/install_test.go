package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stoker/stoker/integration/internal/cluster"
)

// The first thing that a new user does, with nothing but a clone of the last commit.
func TestFreshCloneChecksumsItselfAndInstalls(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles the project once more")
	}
	t.Parallel()
	cluster.Need(t, "git")
	if _, err := os.Stat(filepath.Join(cluster.Root(t), ".git")); err != nil {
		t.Skip("needs a checkout to clone")
	}
	box := cluster.NewSandbox(t)
	box = box.With("SOURCE="+cluster.Root(t), "GOBIN="+box.Path("bin"), "TMPDIR="+box.Path("tmp"))
	box.Shell(`mkdir tmp; git clone --quiet "$SOURCE" clone`)
	build := box.Launch(box.Command("go", "install", "-C", "clone", "./cmd/stoker")).WaitUpTo(5 * cluster.Patience)
	checkSays(t, build, 0)

	got := strings.Split(box.Shell(`cd clone; git ls-files | go run ./cmd/stoker run --each - -- sha256sum {}`), "\n")
	if left := box.Processes(); len(left) > 0 {
		t.Errorf("the run left the processes %v", left)
	}
	want := strings.Split(box.Shell(`cd clone; git ls-files | xargs sha256sum`), "\n")
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("got %d checksums, which differ from the %d right ones", len(got), len(want))
	}
	if left := box.Shell(`ls -A tmp; git -C clone status --short --ignored`); left != "" {
		t.Errorf("the run left files:\n%s", left)
	}
	if said := box.Shell(`rm -rf clone; bin/stoker run -- echo installed`); said != "installed" {
		t.Errorf("the installed binary said %q", said)
	}
}
