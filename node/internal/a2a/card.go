package a2a

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const maxCard = 4 << 20

// mendCard leaves alone an answer that holds no card.
func (x *Exchange) mendCard(res *http.Response, through Port) error {
	text, err := io.ReadAll(io.LimitReader(res.Body, maxCard+1))
	switch {
	case err != nil:
		return fmt.Errorf("the agent card broke off: %w", err)
	case len(text) > maxCard:
		return fmt.Errorf("the agent card is over the limit of %d bytes", maxCard)
	}
	answer := objectOf(text)
	card := answer
	if x.inResult {
		card = objectOf(answer["result"])
	}
	if through.adopt(card) {
		if x.inResult {
			answer.set("result", card)
		}
		text, _ = json.Marshal(answer) // it was JSON
	}
	res.Header.Set("Content-Length", strconv.Itoa(len(text)))
	res.Body = io.NopCloser(bytes.NewReader(text))
	return nil
}

func (o object) set(name string, value any) {
	o[name], _ = json.Marshal(value) // it is text, or was JSON
}

// Port is a forwarded port.
type Port struct {
	Origin string
	// URLOf gives its URL for the path of a URL on the agent's server, and reports
	// whether it has one.
	URLOf func(*url.URL) (string, bool)
}

// adopt makes every interface of a card lead through the port, and drops those
// that cannot: a client would dial them on its own machine. It reports whether
// this was a card.
func (p Port) adopt(card object) (adopted bool) {
	if card["name"] == nil {
		return false
	}
	var others []object
	for _, list := range []string{"supportedInterfaces", "supported_interfaces", "additionalInterfaces"} {
		var listed []object
		if json.Unmarshal(card[list], &listed) != nil {
			continue
		}
		others = make([]object, 0, len(listed))
		for _, i := range listed {
			if p.lead(i) {
				others = append(others, i)
			}
		}
		card.set(list, others)
		adopted = true
	}
	// A card of version 0.3 is its own first interface.
	if card.text("url") != "" && card["skills"] != nil {
		if adopted = true; !p.lead(card) {
			card.set("url", p.Origin+"/")
			if len(others) > 0 {
				card["url"] = others[0]["url"]
				card.set("preferredTransport", bindingOf(others[0]))
			}
		}
	}
	if adopted {
		delete(card, "signatures") // they are of the card as it was
	}
	return adopted
}

func bindingOf(i object) string {
	return cmp.Or(i.text("protocolBinding"), i.text("protocol_binding"), i.text("transport"), i.text("preferredTransport"))
}

// lead points an interface at the port, if that can reach it. Its host says
// nothing: agents name 0.0.0.0, localhost or a public name for the same server.
func (p Port) lead(i object) bool {
	u, err := url.Parse(i.text("url"))
	if i == nil || err != nil || strings.EqualFold(bindingOf(i), "GRPC") || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "" {
		return false
	}
	through, ok := p.URLOf(u)
	if ok {
		i.set("url", through+(&url.URL{RawQuery: u.RawQuery}).String())
	}
	return ok
}
