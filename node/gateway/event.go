package gateway

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/wilco-p2p/wilco/node"
)

// The framed forms of a stream. All carry the same events.
const (
	ndjsonType = "application/x-ndjson"
	sseType    = "text/event-stream"
	// framesType is NDJSON in which a data event is followed by its raw bytes,
	// which spares large replies the cost of JSON.
	framesType = "application/vnd.wilco.frames"
)

// EventKind says what an Event reports.
type EventKind string

// The kinds of event. A call's progress function gets only the exported ones. A framed
// stream ends with eventDone or eventError. If it has neither, it was cut.
const (
	EventQueued  EventKind = "queued"
	EventRunning EventKind = "running"
	EventRetry   EventKind = "retry" // the call met Error, and tries again after Wait
	eventData    EventKind = "data"
	eventDone    EventKind = "done"
	eventError   EventKind = "error"
)

// Event is one item of a framed stream.
type Event struct {
	Kind EventKind `json:"event"`
	ID   node.ID   `json:"id,omitzero"`
	Data
	// Size is how many raw bytes follow, in place of Data.
	Size  int      `json:"size,omitempty"`
	Wait  Millis   `json:"wait_ms,omitempty"`
	Error *Problem `json:"error,omitempty"`
	Info  *Info    `json:"info,omitempty"`
}

// Info is how a call went; see node.Info.
type Info struct {
	ID       node.ID           `json:"id,omitzero"`
	Peer     string            `json:"peer,omitempty"`
	TraceID  string            `json:"trace_id,omitempty"`
	Attempts int               `json:"attempts"`
	Replayed bool              `json:"replayed"`
	Took     Millis            `json:"took_ms"`
	Queued   Millis            `json:"queued_ms"`
	Worked   Millis            `json:"worked_ms"`
	Meta     map[string]string `json:"meta,omitempty"`
	Degraded *Degraded         `json:"degraded,omitempty"`
}

func infoOf(i node.Info) *Info {
	return &Info{
		ID: i.ID, Peer: i.Peer, TraceID: i.TraceID, Attempts: i.Attempts, Replayed: i.Replayed,
		Took: ToMillis(i.Took), Queued: ToMillis(i.Queued), Worked: ToMillis(i.Worked), Meta: i.Meta,
		Degraded: degradedOf(i.Degraded),
	}
}

func progressOf(e node.Event) (Event, bool) {
	switch {
	case e.Kind == node.EventAccepted && e.Running:
		return Event{Kind: EventRunning, ID: e.ID}, true
	case e.Kind == node.EventAccepted:
		return Event{Kind: EventQueued, ID: e.ID}, true
	case e.Kind == node.EventRetry && e.Err != nil:
		return Event{Kind: EventRetry, ID: e.ID, Wait: ToMillis(e.Wait), Error: ProblemOf(e.Err)}, true
	}
	return Event{}, false
}

// framingOf is the framed form that r accepts, or "" for plain bytes.
func framingOf(r *http.Request) string {
	accept := strings.ToLower(strings.Join(r.Header.Values("Accept"), ","))
	for _, framing := range []string{framesType, ndjsonType, sseType} {
		if strings.Contains(accept, framing) {
			return framing
		}
	}
	return ""
}

type eventWriter struct {
	w       http.ResponseWriter
	framing string
}

// newEventWriter sends the head at once, because it holds the stream's handle.
func newEventWriter(w http.ResponseWriter, framing string) *eventWriter {
	w.Header().Set("Content-Type", framing)
	_ = send(w) // the request's context tells of a client that has left
	return &eventWriter{w, framing}
}

func (out *eventWriter) writeData(id node.ID, chunk []byte) error {
	e := Event{Kind: eventData, ID: id}
	if out.framing != framesType {
		return out.frame(e.Kind, nil, func() error { return encodeWithData(out.w, e, chunk) })
	}
	e.Size = len(chunk)
	return out.frame(e.Kind, chunk, func() error { return encode(out.w, e) })
}

func (out *eventWriter) write(e Event) error {
	return out.frame(e.Kind, nil, func() error { return encode(out.w, e) })
}

// frame sends one event: the JSON that writeLine writes, and then raw.
func (out *eventWriter) frame(kind EventKind, raw []byte, writeLine func() error) error {
	end := "\n"
	if out.framing == sseType {
		end = "\n\n"
		if _, err := io.WriteString(out.w, "event: "+string(kind)+"\ndata: "); err != nil {
			return err
		}
	}
	if err := writeLine(); err != nil {
		return err
	}
	return send(out.w, []byte(end), raw)
}

func encode(w io.Writer, e Event) error {
	line, err := json.Marshal(e)
	if err == nil {
		_, err = w.Write(line)
	}
	return err
}
