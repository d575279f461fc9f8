package saved

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	someID = "12D3KooWQK1wnefoLrcVHbbnf5tLzbopUd3K3bFAoJpA7YJgL5pV"
	sample = `{"version": 1,
"peers": [{"name": "Research", "address": "` + someID + `@192.0.2.7:4710", "grants": ["b", "a"]}],
"invites": {"00": {"ops": ["*"], "expires": "2027-01-01T00:00:00Z"}}}`
)

func load(t *testing.T, text string) (File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "peers.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestFileMayBeSavedByAnyEditor(t *testing.T) {
	f, err := load(t, "\ufeff"+strings.ReplaceAll(sample, "\n", "\r\n")+"\r\n\r\n")
	if err != nil || len(f.Peers) != 1 || len(f.Invites) != 1 {
		t.Fatalf("%+v, %v", f, err)
	}
	for _, p := range f.Peers {
		if p.Name != "research" || strings.Join(p.Grants, "") != "ab" {
			t.Errorf("%+v", p)
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(sample, from, to, 1) }
	for text, want := range map[string]string{
		"":                           "unexpected end",
		"{}":                         "no version",
		sample[:40]:                  "unexpected end",
		edit(`: 1`, `: 2, "new": 1`): "version 2",
		edit("grants", "grant"):      `"grant"`,
		"{\n\n'version'":             "line 3",
		edit("Research", "-x"):       "cannot be a name",
		edit("4710", "99999"):        "port",
		edit(`"b"`, `"b c"`):         "b c",
		edit("}],", `},{"address":"`+someID+`"}],`): "peer 2",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "peers.json") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, text []byte) {
		first, err := parse(text)
		if err != nil {
			return
		}
		written, err := first.marshal()
		if err != nil {
			return // refused, so nothing is lost
		}
		second, err := parse(written)
		if again, _ := second.marshal(); err != nil || !bytes.Equal(written, again) {
			t.Errorf("%s came back as %s, %v", written, again, err)
		}
	})
}

func FuzzSuggestionIsAName(f *testing.F) {
	for _, seed := range []string{"", "--help", "\x1b[2J$(id)", someID, "Zoë's Laptop", strings.Repeat("a.", 99)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		suggestion := Suggestion(text) + "-abcdef-99999"
		if name, err := Name(suggestion); err != nil || name != suggestion {
			t.Errorf("%q became %q: %v", text, suggestion, err)
		}
	})
}
