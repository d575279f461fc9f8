package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/protocol"
)

const defaultListLimit = 1000

// RequestStatus is what is known of one request; see node.RequestStatus.
type RequestStatus struct {
	ID        node.ID        `json:"id"`
	Direction node.Direction `json:"direction"`
	Peer      string         `json:"peer"`
	Op        string         `json:"op,omitempty"`
	State     node.State     `json:"state"`
	Since     time.Time      `json:"since,omitzero"`
	Deadline  time.Time      `json:"deadline,omitzero"`
	Error     *Problem       `json:"error,omitempty"`
	Asking    bool           `json:"asking,omitempty"`
	// Data is the reply of a request that is done.
	Data
	Meta     map[string]string `json:"meta,omitempty"`
	Degraded *Degraded         `json:"degraded,omitempty"`
}

func requestStatusOf(s *node.RequestStatus) RequestStatus {
	status := RequestStatus{
		ID: s.ID, Direction: s.Direction, Peer: s.Peer, Op: s.Op, State: s.State,
		Since: s.Since, Deadline: s.Deadline, Asking: s.Asking, Meta: s.Meta,
	}
	if s.Err != nil {
		status.Error = ProblemOf(s.Err)
	}
	if s.State == node.StateDone {
		status.Data, status.Degraded = DataOf(s.Reply), degradedOf(node.DegradedOf(s.Meta))
	}
	return status
}

func (g *Gateway) requests(w http.ResponseWriter, r *http.Request) error {
	text := cmp.Or(r.URL.Query().Get("limit"), strconv.Itoa(defaultListLimit))
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 0 {
		return refused(node.ErrBadRequest, "the limit is a whole number, or 0 for none, not %q", text)
	}
	return writeRequests(w, g.node.AllRequests(r.Context()), limit)
}

// writeRequests writes a JSON array as its elements come. A limit of 0 is none.
func writeRequests(w http.ResponseWriter, list iter.Seq2[node.RequestStatus, error], limit int) error {
	w.Header().Set("Content-Type", "application/json")
	written, before := 0, "["
	for s, err := range list {
		var text []byte
		if err == nil {
			text, err = json.Marshal(requestStatusOf(&s))
		}
		if err != nil && written > 0 {
			panic(http.ErrAbortHandler) // a part must not pass for the whole
		} else if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "%s%s", before, text); err != nil {
			return nil //nolint:nilerr // a client that has left needs no Problem
		}
		written, before = written+1, ","
		if written == limit {
			break
		}
	}
	if written == 0 {
		return writeJSON(w, []RequestStatus{})
	}
	_, _ = fmt.Fprintln(w, "]")
	return nil
}

// Requests lists what is unfinished; see node.Node.Requests.
func (c *Client) Requests(ctx context.Context, limit int) ([]RequestStatus, error) {
	list := []RequestStatus{}
	err := c.EachRequest(ctx, limit, func(s *RequestStatus) error {
		list = append(list, *s)
		return nil
	})
	return list, err
}

// EachRequest passes what Requests lists to visit as it arrives, until visit fails.
func (c *Client) EachRequest(ctx context.Context, limit int, visit func(*RequestStatus) error) error {
	res, err := c.do(ctx, http.MethodGet, pathOf("requests")+"?limit="+strconv.Itoa(limit), nil, nil)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	array := json.NewDecoder(res.Body)
	if _, err := array.Token(); err != nil {
		return lost(ctx, err)
	}
	for array.More() {
		var s RequestStatus
		if err := array.Decode(&s); err != nil {
			return lost(ctx, err)
		}
		if err := visit(&s); err != nil {
			return err
		}
	}
	if _, err := array.Token(); err != nil {
		return lost(ctx, err)
	}
	return nil
}

func idOf(r *http.Request) (node.ID, error) {
	id, err := protocol.ParseID(r.PathValue("id"))
	if err != nil {
		return id, refused(node.ErrBadRequest, "%v", err)
	}
	return id, nil
}

// byKey stands in a path for the ID of a request that its operation and key name.
const byKey = "-"

// serveQuery serves Result or Cancel.
func serveQuery(ask func(context.Context, node.Query) (node.RequestStatus, error)) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) (err error) {
		params := r.URL.Query()
		q := node.Query{Peer: params.Get("peer"), Op: params.Get("op"), Key: params.Get("key")}
		q.Wait, err = strconv.ParseBool(cmp.Or(params.Get("wait"), "false"))
		if err != nil {
			return refused(node.ErrBadRequest, "wait is true or false, not %q", params.Get("wait"))
		}
		if r.PathValue("id") != byKey {
			q.ID, err = idOf(r)
			if err != nil {
				return err
			}
		}
		status, err := ask(r.Context(), q)
		if err != nil {
			return err
		}
		return writeStatus(w, &status)
	}
}

// writeStatus encodes a reply a piece at a time, because it may be large.
func writeStatus(w http.ResponseWriter, s *node.RequestStatus) error {
	if s.State != node.StateDone {
		return writeJSON(w, requestStatusOf(s))
	}
	w.Header().Set("Content-Type", "application/json")
	reply := s.Reply
	s.Reply = nil
	status := requestStatusOf(s)
	status.Data = Data{}
	if encodeWithData(w, status, reply) == nil { // a client that has left needs no Problem
		_, _ = fmt.Fprintln(w)
	}
	return nil
}

// Result says what became of a request; see node.Node.Result.
func (c *Client) Result(ctx context.Context, q node.Query) (RequestStatus, error) {
	return c.query(ctx, http.MethodGet, "", q)
}

// Cancel stops a request; see node.Node.Cancel.
func (c *Client) Cancel(ctx context.Context, q node.Query) (RequestStatus, error) {
	return c.query(ctx, http.MethodPost, "/cancel", q)
}

func (c *Client) query(ctx context.Context, method, action string, q node.Query) (status RequestStatus, err error) {
	id := byKey
	if !q.ID.IsZero() {
		id = q.ID.String()
	}
	params := url.Values{"peer": {q.Peer}, "op": {q.Op}, "key": {q.Key}, "wait": {strconv.FormatBool(q.Wait)}}
	err = c.exchange(ctx, method, pathOf("requests", id)+action+"?"+params.Encode(), nil, &status)
	return status, err
}

// Resolution is the body of a resolve; see node.Resolution.
type Resolution struct {
	Decision node.Decision `json:"decision"`
	Caller   string        `json:"caller,omitempty"`
	Message  string        `json:"message,omitempty"`
	// Data is the reply.
	Data
}

func (g *Gateway) resolve(w http.ResponseWriter, r *http.Request) error {
	id, err := idOf(r)
	if err != nil {
		return err
	}
	var in Resolution
	// JSON may spend six bytes on one of the reply's.
	limit := 6*int64(g.cfg.MaxBody) + protocol.MaxHeader
	size := limit
	if r.ContentLength >= 0 {
		size = min(size, r.ContentLength)
	}
	q := &Request{reserved: g.node.Reserve(r.Context())}
	defer q.Release()
	if err := q.awaitRoom(r.Context(), requestCost+int(size)); err != nil {
		return err
	}
	if err := decodeBody(w, r, limit, &in); err != nil {
		return err
	}
	err = g.node.Resolve(r.Context(), node.Resolution{ID: id, Decision: in.Decision, Caller: in.Caller, Reply: in.Bytes(), Message: in.Message})
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// Resolve records a decision on a request; see node.Node.Resolve.
func (c *Client) Resolve(ctx context.Context, r node.Resolution) error {
	in := Resolution{Decision: r.Decision, Caller: r.Caller, Message: r.Message, Data: Data{Base64: r.Reply}}
	return c.exchange(ctx, http.MethodPost, pathOf("requests", r.ID.String(), "resolve"), in, nil)
}
