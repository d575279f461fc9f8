package command

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/wilco-p2p/wilco/internal/safe"
)

// maxBacklog is the most that a pipe can hold.
const maxBacklog = 1 << 20

// output is a pipe from the command.
type output struct {
	pipe *os.File
	// steps counts the starts and ends of relay's writes, so it is odd during one.
	steps atomic.Uint64
	ended atomic.Bool
}

// silentSince reports whether relay has only waited for the pipe since it had
// taken that many steps.
func (o *output) silentSince(steps uint64) bool { return steps%2 == 0 && o.steps.Load() == steps }

// relay copies the pipe to w until its end, and closes it. If w fails, it reads
// on, so that a command that is being stopped does not die of a broken pipe.
func (o *output) relay(w io.Writer) (failed error) {
	defer o.pipe.Close()
	defer o.ended.Store(true)
	buf := make([]byte, 64<<10)
	pump := func(r io.Reader) error {
		for {
			n, err := r.Read(buf)
			if n > 0 && failed == nil {
				o.steps.Add(1)
				_, failed = w.Write(buf[:n])
				o.steps.Add(1)
			}
			if err != nil {
				return err
			}
		}
	}
	if errors.Is(pump(o.pipe), os.ErrDeadlineExceeded) {
		_ = pump(io.LimitReader(backlog(o.pipe), maxBacklog)) // ends in EOF
	}
	return failed
}

// drain tells relay that the group is dead. It passes on what is in the pipe,
// however slow its reader, but does not wait for a process that has left the
// group to close it.
func (o *output) drain() {
	_ = o.pipe.SetReadDeadline(time.Now()) // Windows has none, and no way out of a job
}

// maxLine is the length at which a line is broken.
const maxLine = 4 << 10

// logWriter turns stderr into log records, escaped whatever the handler.
type logWriter struct {
	log  *slog.Logger
	line []byte
}

func (w *logWriter) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		for piece := range slices.Chunk(line, maxLine) {
			w.line = append(w.line, piece...)
			if len(w.line) >= maxLine || bytes.HasSuffix(piece, []byte("\n")) {
				w.flush()
			}
		}
	}
	return len(p), nil
}

func (w *logWriter) flush() {
	if line := bytes.TrimRight(w.line, "\r\n"); len(line) > 0 {
		w.log.Info("stderr", "line", safe.Text(string(line)))
	}
	w.line = w.line[:0]
}
