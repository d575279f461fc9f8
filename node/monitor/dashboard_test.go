package monitor_test

import (
	"io"
	"net/http"
	"net/url"
	"testing"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/monitor"
)

func fetch(t *testing.T, method, address, header, value string) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, address, nil)
	must(t, err)
	req.Close = true
	if header == "Host" {
		req.Host = value
	} else if header != "" {
		req.Header.Set(header, value)
	}
	res, err := http.DefaultClient.Do(req)
	must(t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	must(t, err)
	return res.StatusCode, res.Header.Get("Content-Security-Policy") + string(body)
}

func TestThePortsAnswerOnlyTheirOwnUser(t *testing.T) {
	n, err := node.New(node.Config{})
	must(t, err)
	defer n.Close()
	m := watched(t, n, monitor.Config{Dashboard: ":0", Metrics: "127.0.0.1:0"})
	page := m.DashboardURL()
	u, err := url.Parse(page)
	must(t, err)
	equal(t, u.Hostname(), "127.0.0.1")
	for _, c := range []struct {
		name, method, address, header, value string
		status                               int
		text                                 string
	}{
		{"the page", "GET", page, "", "", 200, "frame-ancestors 'none'"},
		{"without its slash", "GET", page[:len(page)-1], "", "", 200, "<title>Wilco"},
		{"its data", "POST", page + "chain", "Sec-Fetch-Site", "same-origin", 200, n.ID()},
		{"as localhost", "POST", page + "chain", "Host", "localhost:" + u.Port(), 200, n.ID()},
		{"a bad ID", "POST", page + "trace?id=17", "", "", 200, "32 hexadecimal digits"},
		{"no secret", "POST", "http://" + u.Host + "/chain", "", "", 404, "whole address"},
		{"another site", "POST", page + "chain", "Sec-Fetch-Site", "cross-site", 403, ""},
		{"another site in an old browser", "POST", page + "chain", "Origin", "http://example.test", 403, ""},
		{"a rebound name", "POST", page + "chain", "Host", "example.test:" + u.Port(), 421, ""},
		{"metrics", "GET", m.MetricsURL(), "", "", 200, "wilco_links 0"},
		{"metrics by a rebound name", "GET", m.MetricsURL(), "Host", "example.test", 421, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			status, text := fetch(t, c.method, c.address, c.header, c.value)
			equal(t, status, c.status)
			if contains(t, text, c.text); status != http.StatusOK {
				lacks(t, text, n.ID())
			}
		})
	}
}

func TestTheDashboardListensOnlyOnLoopback(t *testing.T) {
	for _, addr := range []string{"0.0.0.0:0", "[::]:0", ""} {
		if server, err := monitor.ServeDashboard(addr, nil); err == nil {
			server.Close()
			t.Errorf("it listens at %q", addr)
		}
	}
}
