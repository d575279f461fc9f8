package gateway

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/wilco-p2p/wilco/node/internal/policy"
	"github.com/wilco-p2p/wilco/protocol"
)

const (
	// maxStall is how long a client may move no byte while others wait for the room that it holds.
	maxStall = 30 * time.Second
	// writePiece is how much of a reply a client must take within maxStall.
	writePiece = 64 << 10
)

// stallWatch cuts off a client that has stopped sending or reading, but only if
// it keeps others waiting.
type stallWatch struct {
	reserved    *policy.Reservation
	setDeadline func(time.Time) error
}

// during watches one read or write.
func (s stallWatch) during(move func() (int, error)) (int, error) {
	if s.reserved.Size() <= protocol.MaxSmallBody {
		return move()
	}
	var mu sync.Mutex
	var timer *time.Timer // nil once move has returned
	mu.Lock()
	timer = time.AfterFunc(maxStall, func() {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case timer == nil:
		case s.reserved.Wanted():
			_ = s.setDeadline(time.Now()) // a server that has no deadlines keeps the client
		default:
			timer.Reset(time.Second)
		}
	})
	mu.Unlock()
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}()
	return move()
}

type stallReader struct {
	r     io.Reader
	watch stallWatch
}

func (s *stallReader) Read(p []byte) (int, error) {
	return s.watch.during(func() (int, error) { return s.r.Read(p) })
}

// Respond returns the writer through which to answer a request from ReadRequest.
// Its writes fail if the client reads nothing for 30 s while other requests wait
// for the room that this one holds.
func (q *Request) Respond(w http.ResponseWriter) http.ResponseWriter {
	if q.reserved == nil {
		return w
	}
	return &stallWriter{w, stallWatch{q.reserved, http.NewResponseController(w).SetWriteDeadline}}
}

type stallWriter struct {
	http.ResponseWriter
	watch stallWatch
}

func (s *stallWriter) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s *stallWriter) Write(p []byte) (written int, _ error) {
	for piece := range slices.Chunk(p, writePiece) {
		n, err := s.watch.during(func() (int, error) { return s.ResponseWriter.Write(piece) })
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// FlushError is what http.ResponseController calls.
func (s *stallWriter) FlushError() error {
	_, err := s.watch.during(func() (int, error) { return 0, http.NewResponseController(s.ResponseWriter).Flush() })
	return err
}
