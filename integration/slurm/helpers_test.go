package slurm

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stoker/stoker/integration/internal/cluster"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for other programs' polling, so many can share a CPU.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	m.Run()
}

// start returns a cluster whose sandbox has Slurm's commands first in its PATH.
func start(t *testing.T, options cluster.Options) *cluster.Cluster {
	t.Helper()
	options.Set = append(options.Set, "task.kill_grace=2s", "worker.mem=16G")
	c := cluster.Start(t, options)
	// Jobs do not inherit a token, so those that call Slurm's commands need it in the client's settings.
	c.Write("home/client.toml", "token_file = '"+c.Path("token")+"'\n")
	install(c.Sandbox)
	return c
}

func install(s *cluster.Sandbox) {
	s.Stoker("slurm", "install", "bin")
	s.Env = append(slices.DeleteFunc(s.Env, isSlurms), "USER="+s.Shell("id -un"), "PATH="+s.Path("bin")+":"+s.Shell(`echo "$PATH"`))
}

func isSlurms(pair string) bool {
	return strings.HasPrefix(pair, "SLURM") || strings.HasPrefix(pair, "SBATCH_") || strings.Contains(pair, "_FORMAT=")
}

// slow keeps a test of outside programs out of the race run.
func slow(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it waits for outside programs")
	}
}

func testdata(t *testing.T, name string) string {
	t.Helper()
	return string(cluster.Must(os.ReadFile("testdata/" + name))(t))
}
