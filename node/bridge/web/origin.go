package web

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/gateway"
)

// ParseOrigin returns an origin, such as http://localhost:3000 or app://notes, as
// a browser sends it.
func ParseOrigin(text string) (string, error) {
	u, err := url.Parse(strings.ToLower(strings.TrimSpace(text)))
	if err != nil || u.Scheme == "" || u.Opaque != "" || u.Host == "" && u.Scheme != "file" || strings.Contains(u.Host, "*") ||
		u.User != nil || u.Path != "" && u.Path != "/" || u.RawQuery != "" || u.Fragment != "" {
		return "", fmt.Errorf("%q is not one origin; give a scheme and a host, with no path, such as http://localhost:3000 or app://notes", text)
	}
	origin := u.Scheme + "://" + u.Host
	if usual, ok := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]; ok {
		origin = strings.TrimSuffix(origin, usual)
	}
	return origin, nil
}

// admit refuses what another site's page may have sent.
func (f *Forwarder) admit(r *http.Request) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	named := func(name string) bool { return strings.EqualFold(name, host) }
	switch {
	case host != "" && !plainIP(host) && !named("localhost") && !slices.ContainsFunc(f.Hosts, named):
		return refused(node.ErrDenied, "this port is not known as "+host+"; use an IP address such as 127.0.0.1, or allow the name with --host")
	case !gateway.CrossSite(r) || f.fromNamedOrigin(r):
		return nil
	}
	why := "pages from other sites may not use this port"
	if origin, err := ParseOrigin(r.Header.Get("Origin")); err == nil {
		why += "; if you trust this one, allow it with --origin " + origin
	}
	return refused(node.ErrDenied, why)
}

func (f *Forwarder) fromNamedOrigin(r *http.Request) bool {
	if len(f.Origins) == 0 {
		return false
	}
	origin, err := ParseOrigin(r.Header.Get("Origin"))
	return err == nil && slices.ContainsFunc(f.Origins, func(text string) bool {
		named, _ := ParseOrigin(text) // one that is no origin admits nobody
		return named == origin
	})
}

// plainIP is false of 0.0.0.0, :: and ::ffff:127.0.0.1. They lead to loopback, yet
// a browser does not say which site's page made a GET to them.
func plainIP(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && !ip.IsUnspecified() && !ip.Is4In6()
}

// originOf is the port's origin as r's client knows it.
func originOf(r *http.Request) string {
	if r.TLS != nil || r.URL.Scheme == "https" {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}
