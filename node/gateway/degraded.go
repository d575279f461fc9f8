package gateway

import (
	"fmt"
	"net/http"

	"github.com/wilco-p2p/wilco/node"
)

// HeaderDegraded marks a response that is not the real one.
const HeaderDegraded = "Wilco-Degraded"

// Degraded marks a reply that is not the real one; see node.Degraded.
type Degraded struct {
	Kind    node.DegradedKind `json:"kind"`
	Cause   node.Code         `json:"cause,omitempty"`
	Age     Millis            `json:"age_ms,omitempty"`
	Missing string            `json:"missing,omitempty"`
	// Ran is that of the call that failed, if this node made it.
	Ran node.Ran `json:"ran,omitempty"`
}

// degradedOf is nil for a real reply.
func degradedOf(d node.Degraded) *Degraded {
	if d.Kind == "" {
		return nil
	}
	out := &Degraded{Kind: d.Kind, Cause: d.Cause, Age: ToMillis(d.Age), Missing: d.Missing}
	if d.Err != nil {
		out.Ran = d.Err.Ran
	}
	return out
}

func (d *Degraded) String() string {
	text := node.Degraded{Kind: d.Kind, Cause: d.Cause, Age: d.Age.Duration(), Missing: d.Missing}.String()
	if d.Ran != "" {
		text += fmt.Sprintf(" (ran: %s)", d.Ran)
	}
	return text
}

// report has a call fill in info. It accepts a degraded reply, which every form
// of response then marks.
func report(info *node.Info) []node.CallOption {
	return []node.CallOption{node.Report(info), node.AcceptDegraded(&info.Degraded)}
}

// markDegraded sends the head of a response, if its reply is degraded.
func markDegraded(w http.ResponseWriter, mark node.Degraded) (marked bool) {
	d := degradedOf(mark)
	if d == nil {
		return false
	}
	w.Header().Set(HeaderDegraded, d.Header())
	w.WriteHeader(http.StatusNonAuthoritativeInfo)
	return true
}

// Header is the value of HeaderDegraded.
func (d *Degraded) Header() string {
	fields := map[string]string{"kind": string(d.Kind)}
	for name, value := range map[string]string{"cause": string(d.Cause), "missing": d.Missing, "ran": string(d.Ran)} {
		if value != "" {
			fields[name] = value
		}
	}
	if d.Age > 0 {
		fields["age_ms"] = fmt.Sprint(d.Age.Duration().Milliseconds())
	}
	return encodeMeta(fields)
}
