package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/wilco-p2p/wilco/node"
)

func TestAResentA2AMessageGetsTheFirstTaskUnderItsOwnID(t *testing.T) {
	var r *rig
	r = newRig(t, "", func(w http.ResponseWriter, req *http.Request) {
		rpc := struct{ ID json.RawMessage }{ID: []byte("null")}
		_ = json.NewDecoder(req.Body).Decode(&rpc)
		answer := fmt.Sprintf(`{"id":%s,"result":%d}`, rpc.ID, r.served.Load())
		if req.URL.Path != "/stream" {
			fmt.Fprint(w, answer)
			return
		}
		say(w, "data: "+answer[:12])
		say(w, answer[12:]+"\r\n\r\ndata: "+answer+"\r\n\r\n")
	})
	send := func(path, id, message string) answer {
		return r.ask("POST", path, fmt.Sprintf(`{"jsonrpc":"2.0","id": %s,"method":"SendMessage","params":{"message":{"messageId":%q}}}`, id, message))
	}
	for _, id := range []string{`"first"`, "9007199254740993"} {
		r.want(send("/", id, "m1"), http.StatusOK, `{"id":`+id+`,"result":1}`)
		event := `data: {"id":` + id + `,"result":2}` + "\r\n\r\n"
		r.want(send("/stream", id, "m2"), http.StatusOK, event+event)
		r.want(r.ask("POST", "/message:send", `{"message":{"messageId":"m3"}}`), http.StatusOK, `{"id":null,"result":3}`)
	}
	r.wantProblem(send("/stream", "1", "m1"), http.StatusConflict, node.ErrConflict, node.RanNo)
	r.wantServed(3)
	r.forward(&Forwarder{Caller: r.api, Op: "web", NoMessageKeys: true})
	r.want(send("/", "1", "m1"), http.StatusOK, `{"id":1,"result":4}`)
}

func TestAnAgentCardLeadsThroughThePort(t *testing.T) {
	r := newRig(t, "/agents/a", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"name":"a","supportedInterfaces":[{"url":"http://0.0.0.0:1/agents/a/rpc"}]}`)
	})
	r.want(r.ask("GET", "/.well-known/agent-card.json", ""), http.StatusOK, `{"name":"a","supportedInterfaces":[{"url":"`+r.port.URL+`/rpc"}]}`)
}
