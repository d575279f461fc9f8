//go:build unix

package kv_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/wilco-p2p/wilco/internal/kv"
)

func TestNothingIsCommittedToADirectoryThatHasBeenReplaced(t *testing.T) {
	path, other := filepath.Join(t.TempDir(), "box"), filepath.Join(t.TempDir(), "box")
	isCopy(t, other)
	want := files(t, other)
	db, _ := openAt(t, path)
	check(t, errors.Join(os.Rename(path, path+"-old"), os.Rename(other, path)))
	for _, err := range []error{db.Commit(set("lost", nil)), db.Room(), db.Close()} {
		if !errors.Is(err, kv.ErrGone) {
			t.Errorf("got %v, want ErrGone", err)
		}
	}
	if got := files(t, path); !slices.Equal(got, want) {
		t.Errorf("the directory that took its place has %q, and had %q", got, want)
	}
}

func TestARelativePathOutlastsAChangeOfWorkingDirectory(t *testing.T) {
	first := t.TempDir()
	t.Chdir(first)
	db, _ := openAt(t, "box")
	t.Chdir(t.TempDir())
	check(t, errors.Join(db.Commit(set("second", nil)), db.Close()))
	db, _ = openAt(t, filepath.Join(first, "box"))
	holds(t, db, "first", "second")
}
