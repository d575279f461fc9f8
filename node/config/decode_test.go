package config

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

// plain is e as the library would decode it.
func (e *element) plain() any {
	switch {
	case e.isList():
		list := []any{}
		for _, item := range e.items {
			list = append(list, item.plain())
		}
		return list
	case e.isTable():
		table := map[string]any{}
		for name, field := range e.fields {
			table[name] = field.plain()
		}
		return table
	}
	return e.scalar
}

func FuzzTreeAgreesWithTheLibrary(f *testing.F) {
	for _, text := range []string{
		"a = 1\na = 2", "a.b = 1\na.c = 2", "a.b = 1\n[a]", "a.b = 1\n[a.c]", "a = 1\n[a.b]", "a = {}\n[a.b]", "a = {b = 1}\na.c = 2",
		"[a]\n[a]", "[a.b]\n[a]", "[a.b]\n[a]\nb.c = 1", "[a]\n[[a]]", "[[a]]\n[a]", "a = []\n[[a]]", "[a.b]\n[[a]]",
		"[[a]]\nb = 1\n[a.c]\n[[a]]\nb = 2\n[[a.c]]", "a = [{b = 1, b = 2}]", "a = {b.c = 1, b.d = [[1], []]}",
		"a = 0x1F\nb = 1_000\nc = -1e3\nd = true\ne = 1979-05-27 07:32:00Z\nf = nan", "a = 99999999999999999999", "a = 01", "a = 1979-13-01",
		"'a b'.\"\\u00e9\" = '''\nx'''", "a = ", "[a", "a = \"\xff\"",
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		want := map[string]any{}
		wantErr := toml.Unmarshal(text, &want)
		got, err := parseTree(text)
		switch {
		case err != nil && (len(err.key) > maxDepth || len(text) > maxName): // The library has no such limits.
		case (err == nil) != (wantErr == nil):
			t.Errorf("got %+v, and the library %v", err, wantErr)
		case err == nil && fmt.Sprint(got.plain()) != fmt.Sprint(want): // DeepEqual fails on NaN.
			t.Errorf("got %v, and the library %v", got.plain(), want)
		}
	})
}

func TestDocumentIsWhatTheLibraryDecodes(t *testing.T) {
	sample, err := os.ReadFile("testdata/wilco.toml")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range [][]byte{sample, []byte("LAN = true\n[Routes]\nshare = 1\n[Routes.breaker]\noff = true"), []byte("[routes]\nshare = 1\n[routes.fallbacks]\nstatic = ''")} {
		var want document
		if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&want); err != nil {
			t.Fatal(err)
		}
		r := newReader("w.toml", text)
		if r.parse(text); len(r.mistakes) > 0 || !reflect.DeepEqual(r.doc, want) {
			t.Errorf("%s\n got %+v, %v\nwant %+v", text, r.doc, r.mistakes, want)
		}
	}
}

// Memory stands in for time, because it is the same on a loaded machine.
func TestWorkGrowsInProportionToTheFile(t *testing.T) {
	const id = "12D3KooWA4Xop1JaT3MHxwYMkCepYsv4iPVopMXwCz5iHYdBfeSB"
	repeat := func(n int, format string) string {
		var b strings.Builder
		for i := range n {
			fmt.Fprintf(&b, format, i)
		}
		return b.String()
	}
	for name, file := range map[string]func(n int) string{
		"unknown keys": func(n int) string { return repeat(n, "k%d=1\n") },
		"peers":        func(n int) string { return "[peers]\n" + repeat(n, "p%d='"+id+"'\n") },
		"operations":   func(n int) string { return repeat(n, "[operations.o%d]\nexec='x'\n") },
		"routes":       func(n int) string { return repeat(n, "[[routes]]\noperation='o%d'\n") },
		"a long name":  func(n int) string { return "[grants]\n" + strings.Repeat("p", n) + "=[" + repeat(n, "'o%d',") + "]" },
		"a long address, often named": func(n int) string {
			return "allow=[" + strings.Repeat("'p',", n) + "]\n[peers]\np='" + id + "@" + strings.Repeat("h", n) + "'"
		},
	} {
		allocated := func(n int) uint64 {
			text := []byte(file(n))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, _ = loadText("w.toml", text, nil)
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		if small, large := allocated(500), allocated(4000); large > 16*small {
			t.Errorf("%s: a file 8 times as long took %d times the memory", name, large/small)
		}
	}
}
