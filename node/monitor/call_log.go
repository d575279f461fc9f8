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
	// callLogFile has one span on each line. Its name carries the format's version.
	callLogFile = "last-calls.v1.jsonl"
	// callLogSize is the length at which the file gives way to a new one. One
	// old one is kept.
	callLogSize = 256 << 10
	// callLogCalls is how many successes, and how many failures, one process leaves.
	callLogCalls = 16
	// callLogRecency is how long a peer in it counts as one of the node's own.
	callLogRecency = time.Hour
)

// callLog is a file of the last calls of the processes that used a directory.
// Several may write at once, each with a single append. Nothing depends on the
// file, so it is not synced, and an unreadable line is skipped.
type callLog struct{ dir string }

func (j callLog) paths() (old, current string) {
	current = filepath.Join(j.dir, callLogFile)
	return current + ".old", current
}

func (j callLog) write(calls []span) error {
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
	if info, err := os.Stat(current); err == nil && info.Size() >= callLogSize {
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
func (j callLog) read() (calls []span) {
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
