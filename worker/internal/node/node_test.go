//go:build linux

package node

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stoker/stoker/config"
)

func writeFiles(t *testing.T, files map[string]string) (root string) {
	root = t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestTightestCgroupLimitCounts(t *testing.T) {
	root := writeFiles(t, map[string]string{
		"a/cpu.max": "350000 100000", "a/memory.max": "2147483648", "a/b/cpu.max": "max 100000", "a/b/memory.max": "max",
		"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000",
		"cpu,cpuacct/c/cpu.cfs_quota_us": "-1", "cpu,cpuacct/c/cpu.cfs_period_us": "100000", "memory/c/memory.limit_in_bytes": "1073741824",
	})
	for memberships, want := range map[string]string{"0::/a/b\n": "3 2 GiB", "4:memory:/c\n2:cpu,cpuacct:/c\n0::/\n": "1 1 GiB"} {
		if got := fmt.Sprint(cgroupLimits(root, memberships)); got != want {
			t.Errorf("%q: got %s, want %s", memberships, got, want)
		}
	}
}

func TestGPUs(t *testing.T) {
	t.Setenv("PATH", writeFiles(t, map[string]string{"nvidia-smi": "#!/bin/sh\necho GPU-a; echo GPU-b"}))
	const unset = "unset"
	count := func(n int64) map[string]int64 { return map[string]int64{"gpu": n} }
	for _, c := range []struct {
		settings      config.Worker
		visible, want string
	}{
		{config.Worker{}, unset, "[GPU-a GPU-b] <nil>"},
		{config.Worker{}, "2,3", "[2 3] <nil>"},
		{config.Worker{}, "", "[] <nil>"},
		{config.Worker{GPUs: []string{"5"}}, "2,3", "[5] <nil>"},
		{config.Worker{Resources: count(3)}, unset, "[0 1 2] <nil>"},
		{config.Worker{Resources: count(0)}, unset, "[] <nil>"},
		{config.Worker{GPUs: []string{"1", "1"}}, unset, "a device twice"},
		{config.Worker{GPUs: []string{"1"}, Resources: count(2)}, unset, "worker.resources.gpu is 2"},
	} {
		if t.Setenv("CUDA_VISIBLE_DEVICES", c.visible); c.visible == unset {
			os.Unsetenv("CUDA_VISIBLE_DEVICES")
		}
		if got := fmt.Sprint(GPUs(t.Context(), c.settings)); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
