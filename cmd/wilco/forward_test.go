//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestHTTPScripts(t *testing.T) { testscript.Run(t, httpParams("http")) }

// httpParams adds to the commands of TestScripts:
//
//	service VAR                  start an HTTP service that describes each request; set $VAR to its URL
//	request METHOD URL [BODY]    print the answer's status and body
func httpParams(dir string) testscript.Params {
	p := scriptParams(filepath.Join("testdata", dir))
	p.Cmds["service"] = scriptCommand(1, func(ts *testscript.TestScript, args []string) {
		service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintf(w, "%s %s from %s: %s", r.Method, r.RequestURI, r.Header.Get("Wilco-Caller"), body)
		}))
		ts.Defer(service.Close)
		ts.Setenv(args[0], service.URL)
	})
	p.Cmds["request"] = scriptCommand(2, func(ts *testscript.TestScript, args []string) {
		req, err := http.NewRequest(args[0], args[1], strings.NewReader(strings.Join(args[2:], " ")))
		ts.Check(err)
		res, err := (&http.Client{Timeout: patience}).Do(req)
		ts.Check(err)
		defer res.Body.Close()
		fmt.Fprintf(ts.Stdout(), "%d ", res.StatusCode)
		_, err = io.Copy(ts.Stdout(), res.Body)
		ts.Check(err)
	})
	return p
}
