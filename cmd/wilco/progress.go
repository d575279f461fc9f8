package main

import (
	"time"

	"github.com/wilco-p2p/wilco/node/gateway"
)

// repeatAfter is how long progress keeps quiet about what it has already said.
const repeatAfter = 30 * time.Second

// progress tells why a call is taking its time.
type progress struct {
	*app
	quiet bool
	said  map[string]time.Time // by topic; the error codes bound their number
}

func (p *progress) tell(e gateway.Event) {
	switch {
	case e.Kind == gateway.EventQueued:
		p.say("queued", "request %v is queued at the peer", e.ID)
	case e.Kind == gateway.EventRetry:
		p.say(string(e.Error.Code), "retrying after %s: %s", e.Error.Code, e.Error.Detail)
	case e.Kind == gateway.EventRunning && (len(p.said) > 0 || p.verbose):
		p.say("running", "request %v is running", e.ID)
	}
}

func (p *progress) say(topic, format string, args ...any) {
	if last, said := p.said[topic]; p.quiet || said && time.Since(last) < repeatAfter {
		return
	}
	p.said[topic] = time.Now()
	p.notef("wilco: "+format, args...)
}
