package mcp

import (
	"errors"
	"testing"
)

func TestRootsAreTakenOutInEveryFormAndNothingElseIs(t *testing.T) {
	const same = "="
	refused := `{"id":1,"error":` + rootsRefusal + "}\n"
	for sent, want := range map[string]string{
		`{"id":1e2,"params":{"capabilities":{"roots":{},"sampling":{ }}}}`: `{"id":1e2,"params":{"capabilities":{"sampling":{ }}}}` + "\n",
		`{"params":{"_meta":{"` + metaCapabilities + `":{"roots":{}}}}}`:   `{"params":{"_meta":{"` + metaCapabilities + `":{}}}}` + "\n",
		`{"params":{"inputResponses":{"a":{"roots":[{"uri":"x"}]}}}}`:      `{"params":{"inputResponses":{"a":{"roots":[]}}}}` + "\n",

		`{"id":1,"result":{"roots":[{"uri":"file:///"}]}}`: refused,
		`{"id":1,"Result":{"ROOTſ":[]}}`:                   refused,
		`{"id":1,"result":{"\u0072oots":[]}}`:              refused,
		`{"result":{"roots":[]},"result":{}}`:              `{"error":` + rootsRefusal + `,"result":{}}` + "\n",
		"{\"a\":\r{\"result\":{\"roots\":[]}}\r}":          `{"a": {"result":{"roots":[]}} }` + "\n",

		`{"method":"notifications\/roots\/list_changed"}`:                    "",
		`[{"method":"notifications/roots/list_changed"}]`:                    "",
		`[{"method":"notifications/roots/list_changed"}, {"method":"ping"}]`: `[{"method":"ping"}]` + "\n",

		` { "params": {"arguments": {"roots": [1.10]}} }` + "\r": same,
		`[ {"params":{"name":"roots"}}, 7 ]`:                     same,
		`not JSON`:                                               same,
	} {
		if want == same {
			want = sent + "\n"
		}
		if got, err := new(rootsFilter).apply([]byte(sent + "\n")); err != nil || string(got) != want {
			t.Errorf("%s became %s, %v; want %s", sent, got, err, want)
		}
	}
}

func TestRootsInWhatIsNotOneMessageALineEndTheSession(t *testing.T) {
	for _, sent := range []string{
		`{"id":1,"result":{"roots":[],"x":NaN}}`,
		`{} {"id":1,"result":{"roots":[]}}`,
		"{\"id\":1,\"result\":\n{\"roots\":[]}\n}",
	} {
		if got, err := new(rootsFilter).apply([]byte(sent)); !errors.Is(err, errHiddenRoots) {
			t.Errorf("%s became %s, %v", sent, got, err)
		}
	}
}
