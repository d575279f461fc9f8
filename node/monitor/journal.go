package monitor

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"
)

const (
	// journalFile has a span a line. Its name carries the format's version.
	journalFile = "last-calls.v1.jsonl"
	// journalSize is the length at which the file gives way to a new one. One
	// old one is kept.
	journalSize = 256 << 10
	// journalCalls is how many successes, and how many failures, one process leaves.
	journalCalls = 16
	// journalRecency is how long a peer in it counts as one of the node's own.
	journalRecency = time.Hour
)

// journal is the last calls of the processes that used a directory. Many write
// at once, each with a single append. Nothing depends on it, so it is not
// synced, and a line that cannot be read is passed over.
type journal struct{ dir string }

func (j journal) paths() (old, current string) {
	current = filepath.Join(j.dir, journalFile)
	return current + ".old", current
}

func (j journal) write(calls []span) error {
	if j.dir == "" || len(calls) == 0 {
		return nil
	}
	var lines bytes.Buffer
	for i := range calls {
		if err := json.NewEncoder(&lines).Encode(&calls[i]); err != nil {
			return err
		}
	}
	old, current := j.paths()
	if info, err := os.Stat(current); err == nil && info.Size() >= journalSize {
		if err := os.Rename(current, old); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	f, err := os.OpenFile(current, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = lines.WriteTo(f)
	return errors.Join(err, f.Close())
}

// read returns the oldest first.
func (j journal) read() (calls []span) {
	if j.dir == "" {
		return nil
	}
	old, current := j.paths()
	for _, path := range []string{old, current} {
		text, _ := os.ReadFile(path) // there may be none
		for line := range bytes.Lines(text) {
			var s span
			if json.Unmarshal(line, &s) == nil {
				calls = append(calls, s)
			}
		}
	}
	return calls
}
