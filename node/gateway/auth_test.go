package gateway

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestRequireToken(t *testing.T) {
	const bearer = "Bearer secret"
	for name, c := range map[string]struct {
		token, path string
		header      http.Header
		want        int
	}{
		"the token":            {"secret", "/v1/node", http.Header{"Authorization": {"bearer  secret"}}, 200},
		"no token":             {"secret", "/v1/node", nil, 401},
		"a wrong token":        {"secret", "/v1/node", http.Header{"Authorization": {"Bearer secre"}}, 401},
		"an empty token":       {"", "/v1/node", http.Header{"Authorization": {"Bearer "}}, 401},
		"a probe":              {"secret", readyPath, nil, 200},
		"a path beyond one":    {"secret", healthPath + "/../v1/node", nil, 401},
		"another site":         {"secret", "/v1/node", http.Header{"Authorization": {bearer}, "Sec-Fetch-Site": {"cross-site"}}, 403},
		"another port":         {"secret", "/v1/node", http.Header{"Authorization": {bearer}, "Sec-Fetch-Site": {"same-site"}}, 403},
		"an older browser":     {"secret", "/v1/node", http.Header{"Authorization": {bearer}, "Origin": {"http://other.test"}}, 403},
		"a sandboxed page":     {"secret", healthPath, http.Header{"Origin": {"null"}}, 403},
		"a page from the port": {"secret", "/v1/node", http.Header{"Authorization": {bearer}, "Origin": {"http://127.0.0.1:4711"}}, 200},
	} {
		r, w := httptest.NewRequest(http.MethodGet, "http://127.0.0.1:4711"+c.path, nil), httptest.NewRecorder()
		r.Header = c.header
		RequireToken(c.token, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
		if w.Code != c.want {
			t.Errorf("%s: %d, want %d", name, w.Code, c.want)
		}
	}
}

func TestAWrongTokenSaysNothingOfAKey(t *testing.T) {
	for key, want := range map[string]string{"": `"ran":"no"`, "k": `"ran":"unknown"`} {
		r, w := httptest.NewRequest(http.MethodPost, "/v1/call/peer/op", nil), httptest.NewRecorder()
		r.Header.Set(HeaderKey, key)
		RequireToken("secret", nil).ServeHTTP(w, r)
		if w.Code != http.StatusUnauthorized || !strings.Contains(w.Body.String(), want) {
			t.Errorf("key %q: %d %s", key, w.Code, w.Body)
		}
	}
}
