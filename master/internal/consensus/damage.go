package consensus

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Raft and bbolt meet a damaged file with a panic, or take it for a new one. These checks come first, and only read.

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is damaged (%w). It was left as it is: move the data folder aside, "+
		"then add this master to its quorum anew, or restore a backup", path, cause)
}

func cannotOpen(path string, err error) error {
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("another master uses %s: stop it, or give this one its own master.data_dir", filepath.Dir(path))
	}
	if _, fromSystem := errors.AsType[*fs.PathError](err); fromSystem {
		return fmt.Errorf("cannot use master.data_dir: %w", err)
	}
	return damaged(path, err)
}

// inspect reports whether the folder holds neither a log entry nor a snapshot.
func (s *storage) inspect() (blank bool, err error) {
	path := filepath.Join(s.dir, logFile)
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		if snapshots, _ := s.snapshots.List(); s.identity.stored || len(snapshots) > 0 {
			return false, damaged(path, errors.New("it is missing or empty"))
		}
		return true, nil
	}
	buckets, err := checkBoltFile(path)
	if err != nil {
		return false, err
	}
	if buckets == 0 && !s.identity.stored {
		return true, nil // the first start was cut short
	}
	store, err := openBolt(s.dir, bbolt.Options{ReadOnly: true})
	if err != nil {
		return false, err
	}
	defer store.Close()
	covered, err := s.checkSnapshot()
	if err != nil {
		return false, err
	}
	last, err := s.checkLog(store, covered)
	return covered == 0 && last == 0, err
}

// catchFault, when deferred, turns a panic into damage at path.
func catchFault(path string, err *error) {
	if fault := recover(); fault != nil {
		*err = damaged(path, fmt.Errorf("%v", fault))
	}
}

func checkBoltFile(path string) (buckets int, err error) {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: lockTimeout})
	if err != nil {
		return 0, cannotOpen(path, err)
	}
	defer db.Close()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer catchFault(path, &err)
	err = db.View(func(tx *bbolt.Tx) error {
		if info, err := os.Stat(path); err == nil && info.Size() < tx.Size() {
			return damaged(path, fmt.Errorf("it is cut short, at %d of %d bytes", info.Size(), tx.Size()))
		}
		// Walk it here, where a fault can be caught, before Check does on a goroutine of its own.
		problem := tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			buckets++
			return bucket.ForEach(func(key, value []byte) error {
				checksum(key, value)
				return nil
			})
		})
		for found := range tx.Check() {
			problem = cmp.Or(problem, found)
		}
		if problem != nil {
			return damaged(path, problem)
		}
		return nil
	})
	return buckets, err
}

// checkSnapshot returns the index that the latest snapshot reaches, or 0.
func (s *storage) checkSnapshot() (covered uint64, err error) {
	dir := filepath.Join(s.dir, snapshotDir)
	readable, err := s.snapshots.List()
	if err != nil {
		return 0, err
	}
	if len(readable) == 0 {
		entries, err := os.ReadDir(dir)
		if i := slices.IndexFunc(entries, func(e os.DirEntry) bool { return e.IsDir() && !unfinished(e) }); i >= 0 {
			err = damaged(filepath.Join(dir, entries[i].Name()), errors.New("its meta.json cannot be read"))
		}
		return 0, err
	}
	_, file, err := s.snapshots.Open(readable[0].ID) // compares its checksum
	if err != nil {
		return 0, damaged(filepath.Join(dir, readable[0].ID), err)
	}
	return readable[0].Index, file.Close()
}

// checkLog reads every entry, and returns the last index.
func (s *storage) checkLog(store raft.LogStore, covered uint64) (last uint64, err error) {
	path := filepath.Join(s.dir, logFile)
	defer catchFault(path, &err)
	if last, err = store.LastIndex(); err != nil {
		return 0, damaged(path, err)
	}
	for index := last; index > 0; index-- {
		var log raft.Log
		err := store.GetLog(index, &log)
		switch {
		case errors.Is(err, raft.ErrLogNotFound) && index <= covered:
			return last, nil
		case errors.Is(err, raft.ErrLogNotFound):
			return 0, damaged(s.dir, fmt.Errorf("entry %d is neither in the log nor in a snapshot", index))
		case err == nil:
			err = checkEntry(index, &log)
		}
		if err != nil {
			return 0, damaged(path, fmt.Errorf("entry %d: %w", index, err))
		}
	}
	return last, nil
}

func checkEntry(index uint64, log *raft.Log) (err error) {
	switch {
	case log.Index != index:
		return fmt.Errorf("it calls itself entry %d", log.Index)
	case log.Type == raft.LogCommand:
		var term uint64
		if _, term, err = unseal(log); err == nil && term > log.Term {
			err = errors.New("its term is wrong")
		}
	case log.Type == raft.LogConfiguration:
		raft.DecodeConfiguration(log.Data) // panics if it cannot
	case log.Type != raft.LogNoop && log.Type != raft.LogBarrier || len(log.Data) > 0:
		return errors.New("its type is wrong")
	}
	return err
}
