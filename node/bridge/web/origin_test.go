package web

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/node"
)

func TestANamedOriginIsAdmittedAndShownToTheService(t *testing.T) {
	r := newRig(t, "", func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, req.Header.Get("Origin")) })
	origins := []string{" HTTPS://UI.test:443/", "app://notes", "null"}
	r.forward(&Forwarder{Caller: r.api, Op: "web", Origins: origins})
	for _, origin := range []string{"https://ui.test", "app://notes"} {
		r.want(r.ask("OPTIONS", "/", "", "Origin: "+origin, "Sec-Fetch-Site: cross-site"), http.StatusOK, origin)
	}
	r.want(r.ask("POST", "/", "", "Origin: "+r.port.URL), http.StatusOK, "")
	for _, header := range []string{"Origin: http://ui.test", "Origin: https://ui.test:8443", "Origin: app://notes.evil", "Origin: null", "Sec-Fetch-Site: cross-site"} {
		a := r.ask("POST", "/", "", header)
		if r.wantProblem(a, http.StatusForbidden, node.ErrDenied, node.RanNo); a.header["Access-Control-Allow-Origin"] != nil {
			t.Errorf("%s got %v", header, a.header)
		}
	}
	r.forward(&Forwarder{Caller: r.api, Op: "none", Origins: origins})
	if a := r.ask("POST", "/", "", "Origin: app://notes"); a.status != http.StatusNotFound || a.header.Get("Access-Control-Allow-Origin") != "app://notes" {
		t.Errorf("a page cannot read the port's own error: %v", a)
	}
}

func TestWhatIsNotOneOriginIsRefusedByName(t *testing.T) {
	for _, text := range []string{"", "*", "null", "localhost:3000", "ui.test", "https://*.test", "http://ui.test/app", "http://u@ui.test", "http://"} {
		if _, err := ParseOrigin(text); err == nil || !strings.Contains(err.Error(), `"`+text+`"`) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzAParsedOriginIsAsABrowserSendsIt(f *testing.F) {
	for _, text := range []string{"HTTP://a:80/", "file://", "app://[::1]:1", "a:b"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if origin, err := ParseOrigin(text); err == nil && (strings.Count(origin, "/") != 2 || strings.ContainsAny(origin, "*@?#\r\n")) {
			t.Errorf("%q became %q", text, origin)
		}
	})
}
