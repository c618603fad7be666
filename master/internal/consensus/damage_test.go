package consensus

import (
	"bytes"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// smallFolder returns a stopped master with a snapshot, and entries after it.
func smallFolder(t *testing.T) (m *member, lines []string) {
	q := newQuorum(t, 1)
	m = q.commit("cluster", "in the snapshot")
	must(t, m.node.Load().raft.Snapshot().Error())
	must(t, m.node.Load().storage.logs.DeleteRange(1, 3))
	for _, letter := range "abcdefghijklmnop" {
		q.commit(strings.Repeat(string(letter), 1500))
	}
	lines = q.commit("in the log").node.Load().State().Lines
	m.stop()
	return m, lines
}

func readFolder(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(path)
			files[path] = string(content)
		}
		return err
	}))
	return files
}

func TestDamageIsNamedAndNothingIsDestroyed(t *testing.T) {
	t.Parallel()
	cut := func(size int) func([]byte) []byte { return func(b []byte) []byte { return b[:size] } }
	swap := func(from, to string) func([]byte) []byte {
		return func(b []byte) []byte { return bytes.ReplaceAll(b, []byte(from), []byte(to)) }
	}
	m, lines := smallFolder(t)
	for _, test := range []struct {
		file   string
		damage func([]byte) []byte
		want   string
	}{
		{logFile, cut(0), "raft.db is damaged (it is missing or empty)"},
		{logFile, cut(100), "raft.db is damaged"},
		{logFile, cut(5 * os.Getpagesize()), "raft.db is damaged (it is cut short"},
		{logFile, swap("in the log", "in the fog"), "its checksum is wrong"},
		{logFile, func(b []byte) []byte { clear(b[2*os.Getpagesize():]); return b }, "raft.db is damaged"},
		{"snapshots/*/state.bin", cut(10), "is damaged (CRC mismatch)"},
		{"snapshots/*/meta.json", cut(10), "meta.json cannot be read"},
		{identityFile, cut(10), "master.json is damaged"},
		{identityFile, swap(`"format":1`, `"format":2`), "is in format 2"},
		{identityFile, swap(`"m0"`, `"m1"`), `belongs to the master "m1"`},
	} {
		paths, _ := filepath.Glob(filepath.Join(m.options.Dir, test.file))
		sound, err := os.ReadFile(paths[0])
		must(t, err)
		must(t, os.WriteFile(paths[0], test.damage(bytes.Clone(sound)), 0o600))
		before := readFolder(t, m.options.Dir)
		wantError(t, m.open(), test.want)
		m.stop()
		if !maps.Equal(before, readFolder(t, m.options.Dir)) {
			t.Errorf("%s: the folder was changed", test.want)
		}
		must(t, os.WriteFile(paths[0], sound, 0o600))
	}
	m.start().awaitLines(lines...)
}

func TestMissingSnapshotIsNoticed(t *testing.T) {
	t.Parallel()
	m, _ := smallFolder(t)
	must(t, os.RemoveAll(filepath.Join(m.options.Dir, snapshotDir)))
	wantError(t, m.open(), "neither in the log nor in a snapshot")
}

func TestGarbledPageIsRefusedOrHarmless(t *testing.T) {
	t.Parallel()
	m, lines := smallFolder(t)
	path, size := filepath.Join(m.options.Dir, logFile), os.Getpagesize()
	sound, err := os.ReadFile(path)
	must(t, err)
	sound = sound[:(len(bytes.TrimRight(sound, "\x00"))/size+1)*size]
	random, refused := rand.NewChaCha8([32]byte{}), 0
	for page := 2; page < len(sound)/size; page++ { // bbolt takes a bad one of the first two for a write that was cut off
		garbled := slices.Clone(sound)
		_, _ = random.Read(garbled[page*size+page%2*16 : (page+1)*size]) // with and without the page's header
		must(t, os.WriteFile(path, garbled, 0o600))
		if err := m.open(); err != nil {
			wantError(t, err, "is damaged")
			refused++
			continue
		}
		m.awaitLines(lines...)
		m.stop()
	}
	if refused == 0 {
		t.Error("no page that was in use was garbled")
	}
}

func TestSecondMasterOnOneFolderIsRefused(t *testing.T) {
	t.Parallel()
	q := newQuorum(t, 1)
	_, err := Open(q.commit("cluster").options, ledgerMachine)
	wantError(t, err, "another master uses")
	q.commit("a").awaitLines("cluster", "a")
}
