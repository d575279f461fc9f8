package web

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// base is a service's URL, which no request may leave.
type base struct {
	url *url.URL
	mount
}

// parseBase never quotes the URL, which may hold a secret.
func parseBase(text string) (base, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return base{}, errors.New("the URL must be like http://127.0.0.1:8000 or https://host/path")
	case u.User != nil, u.RawQuery != "", u.Fragment != "":
		return base{}, errors.New("the URL may have a path, but no user name, password, query or fragment")
	}
	if port, err := strconv.ParseUint(portOf(u), 10, 16); err != nil || port == 0 {
		return base{}, fmt.Errorf("the URL's port is %s, and must be from 1 to 65535", u.Port())
	}
	return base{u, mountAt(u.EscapedPath())}, nil
}

func portOf(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

func addrOf(u *url.URL) string { return net.JoinHostPort(strings.ToLower(u.Hostname()), portOf(u)) }

// serves reports whether u names the service's own server. One that listens on
// loopback goes by any of loopback's names.
func (b base) serves(u *url.URL) bool {
	return u.Scheme == b.url.Scheme && portOf(u) == portOf(b.url) &&
		(strings.EqualFold(u.Hostname(), b.url.Hostname()) || local(u.Hostname()) && local(b.url.Hostname()))
}

func local(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && (ip.IsLoopback() || ip.IsUnspecified())
}

// resolve is what the service is asked for in place of a caller's target.
func (b base) resolve(method, target string) (string, error) {
	if err := checkTarget(method, target); err != nil {
		return "", err
	}
	path, _, _ := strings.Cut(target, "?")
	return b.toService(method, path) + target[len(path):], nil
}

// maxDecodings is how many times a chain of careless servers might decode a path.
const maxDecodings = 4

// checkTarget refuses whatever some server would take for a way out of a directory.
func checkTarget(method, target string) error {
	_, malformed := url.ParseRequestURI(target)
	if malformed != nil || target[0] != '/' || strings.ContainsAny(target, "# ") ||
		method == http.MethodConnect || !httpguts.ValidHeaderFieldName(method) { // both are tokens
		return fmt.Errorf("%.20q of %.200q is not a request for a path", method, target)
	}
	path, _, _ := strings.Cut(target, "?")
	for range maxDecodings {
		path = unescape(path)
	}
	for segment := range strings.SplitSeq(strings.ReplaceAll(path, `\`, "/"), "/") {
		if end := strings.IndexAny(segment, ";?#\x00"); end >= 0 {
			segment = segment[:end]
		}
		if name := strings.TrimSpace(segment); name == "." || name == ".." {
			return fmt.Errorf("the path of %.200q has a dot segment; send it resolved", target)
		}
	}
	return nil
}

// unescape, unlike url.PathUnescape, reads on past a stray percent sign.
func unescape(path string) string {
	pieces := strings.Split(path, "%")
	for i, piece := range pieces[1:] {
		pieces[i+1] = "%" + piece
		if b, err := hex.DecodeString(piece[:min(2, len(piece))]); err == nil && len(b) == 1 {
			pieces[i+1] = string(b) + piece[2:]
		}
	}
	return strings.Join(pieces, "")
}
