package kv_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wilco-p2p/wilco/internal/kv"
)

func openAt(t *testing.T, path string) (db *kv.DB, copied bool) {
	t.Helper()
	o := options(nil)
	o.Copied = func(*kv.DB) error { copied = true; return nil }
	db, err := kv.Open(path, o)
	check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db, copied
}

func isCopy(t *testing.T, path string) bool {
	t.Helper()
	db, copied := openAt(t, path)
	check(t, db.Close())
	return copied
}

func files(t *testing.T, path string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(path)
	check(t, err)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

// copyOver writes into the files that exist, which so keep their inodes.
func copyOver(t *testing.T, from, to string) {
	t.Helper()
	check(t, os.MkdirAll(to, 0o700))
	for _, name := range files(t, from) {
		data, err := os.ReadFile(filepath.Join(from, name))
		check(t, errors.Join(err, os.WriteFile(filepath.Join(to, name), data, 0o600)))
	}
}

func removeWitness(t *testing.T, path string) {
	t.Helper()
	for _, name := range files(t, path) {
		if strings.Contains(name, "witness") {
			check(t, os.Remove(filepath.Join(path, name)))
		}
	}
}

func TestACopyIsNoticedOnceAndItsOriginalNever(t *testing.T) {
	// Each case is given a directory and its backup, and returns the one to open.
	for name, c := range map[string]struct {
		copied bool
		do     func(t *testing.T, path, backup string) string
	}{
		"restarted": {false, func(_ *testing.T, path, _ string) string { return path }},
		"moved": {false, func(t *testing.T, path, _ string) string {
			check(t, os.Rename(path, path+"-moved"))
			return path + "-moved"
		}},
		"given other permissions and times": {false, func(t *testing.T, path, _ string) string {
			for _, name := range files(t, path) {
				file := filepath.Join(path, name)
				check(t, errors.Join(os.Chmod(file, 0o660), os.Chtimes(file, time.Unix(1, 0), time.Unix(1, 0))))
			}
			return path
		}},
		"from before there were witnesses": {false, func(t *testing.T, _, backup string) string {
			removeWitness(t, backup)
			check(t, os.WriteFile(filepath.Join(backup, "WILCO"), []byte(`{"name":"box","format":1,"log":2}`), 0o600))
			return backup
		}},
		"copied": {true, func(_ *testing.T, _, backup string) string { return backup }},
		"copied without its empty files": {true, func(t *testing.T, _, backup string) string {
			removeWitness(t, backup)
			return backup
		}},
		"copied as hard links": {true, func(t *testing.T, path, _ string) string {
			check(t, os.Mkdir(path+"-links", 0o700))
			for _, name := range files(t, path) {
				check(t, os.Link(filepath.Join(path, name), filepath.Join(path+"-links", name)))
			}
			return path + "-links"
		}},
		"deleted and restored": {true, func(t *testing.T, path, backup string) string {
			check(t, os.RemoveAll(path))
			copyOver(t, backup, path)
			return path
		}},
		"restored in place": {true, func(t *testing.T, path, backup string) string {
			copyOver(t, backup, path)
			return path
		}},
		"restored in place, with newer files deleted": {true, func(t *testing.T, path, backup string) string {
			for _, name := range files(t, path) {
				if !slices.Contains(files(t, backup), name) {
					check(t, os.Remove(filepath.Join(path, name)))
				}
			}
			copyOver(t, backup, path)
			return path
		}},
	} {
		t.Run(name, func(t *testing.T) {
			path, backup := filepath.Join(t.TempDir(), "box"), t.TempDir()
			if isCopy(t, path) {
				t.Fatal("a new directory was taken for a copy")
			}
			copyOver(t, path, backup)
			if isCopy(t, path) {
				t.Fatal("making a backup turned the original into a copy")
			}
			path = c.do(t, path, backup)
			if first, second := isCopy(t, path), isCopy(t, path); first != c.copied || second {
				t.Errorf("taken for a copy: %v, and then %v; want %v, and then false", first, second, c.copied)
			}
		})
	}
}

func TestACommitSetsARunningDirectoryApartFromItsBackups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := t.TempDir()
		db, _ := openAt(t, path)
		time.Sleep(time.Second)
		before := files(t, path)
		check(t, db.Commit(set("second", nil)))
		synctest.Wait()
		if after := files(t, path); slices.Equal(before, after) {
			t.Errorf("a backup of %q could be written back after a crash and leave no trace", after)
		}
	})
}

func TestACopyIsNoticedAgainUntilItHasBeenDealtWith(t *testing.T) {
	path, backup := t.TempDir(), t.TempDir()
	isCopy(t, path)
	copyOver(t, path, backup)
	o := options(nil)
	o.Copied = func(*kv.DB) error { return errors.ErrUnsupported }
	if _, err := kv.Open(backup, o); !errors.Is(err, errors.ErrUnsupported) {
		t.Fatalf("Open said %v", err)
	}
	if !isCopy(t, backup) {
		t.Error("the copy passed for the original at the second attempt")
	}
}
