package gateway

import (
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"

	"github.com/wilco-p2p/wilco/node"
)

// RequireToken protects next on a TCP port. Every request but the health and
// readiness probes needs token as its bearer token, so an empty token admits nobody.
// It also refuses what a browser sends for another site's page.
func RequireToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case CrossSite(r):
			turnAway(w, r, http.StatusForbidden, node.ErrDenied, "pages from other sites may not use this port")
		case r.URL.Path != healthPath && r.URL.Path != readyPath && !bears(r, token):
			w.Header().Set("WWW-Authenticate", "Bearer")
			turnAway(w, r, http.StatusUnauthorized, node.ErrDenied, "send the node's API token, as Authorization: Bearer TOKEN")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// CrossSite reports whether a browser sent r for a page of another origin.
// Unlike http.CrossOriginProtection it makes no exception for GET.
func CrossSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	u, err := url.Parse(origin)
	return origin != "" && (err != nil || u.Host != r.Host)
}

func bears(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return token != "" && strings.EqualFold(scheme, "Bearer") &&
		subtle.ConstantTimeCompare([]byte(strings.TrimSpace(given)), []byte(token)) == 1
}
