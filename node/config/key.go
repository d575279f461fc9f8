package config

import (
	"bytes"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// key leads from the top of the file to a value, by names and, in lists, numbers.
type key []any

func (k key) at(more ...any) key { return slices.Concat(k, more) }

var bare = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// String counts from 1, as in routes[1].fallbacks[2].peer.
func (k key) String() string {
	var b strings.Builder
	for _, part := range k {
		switch name, named := part.(string); {
		case !named:
			fmt.Fprintf(&b, "[%d]", part.(int)+1)
		case bare.MatchString(name):
			b.WriteString("." + name)
		default:
			b.WriteString("." + strconv.Quote(name))
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

// maxDepth is beyond that of any key that the file may have.
const maxDepth = 8

// lines knows where each key is, which the decoder does not tell.
type lines struct {
	starts  []int // the offset of each line
	entries []entry
	offsets map[string]int // of each key's first mention, as written and in lower case
}

type entry struct {
	key
	offset int
}

// indexLines covers the text up to its first syntax error.
func indexLines(text []byte) *lines {
	l := &lines{offsets: map[string]int{}}
	offset := 0
	for line := range bytes.Lines(text) {
		l.starts, offset = append(l.starts, offset), offset+len(line)
	}
	var p unstable.Parser
	var table key
	counts := map[string]int{} // of each array of tables
	for p.Reset(text); p.NextExpression(); {
		e := p.Expression()
		if e.Kind == unstable.KeyValue {
			l.addPair(table, e)
			continue
		}
		table = nil
		for parts := e.Key(); parts.Next(); {
			table = l.add(table, string(parts.Node().Data), parts.Node())
			if e.Kind == unstable.ArrayTable && parts.IsLast() {
				counts[table.String()]++
			}
			if n := counts[table.String()]; n > 0 {
				table = l.add(table, n-1, parts.Node())
			}
		}
	}
	return l
}

func (l *lines) add(parent key, part any, n *unstable.Node) key {
	if len(parent) == maxDepth {
		return parent
	}
	k := parent.at(part)
	if n.Raw.Length == 0 { // a list has no place of its own
		return k
	}
	l.entries = append(l.entries, entry{k, int(n.Raw.Offset)})
	for _, name := range []string{k.String(), "=" + strings.ToLower(k.String())} {
		if _, seen := l.offsets[name]; !seen {
			l.offsets[name] = int(n.Raw.Offset)
		}
	}
	return k
}

func (l *lines) addPair(at key, pair *unstable.Node) {
	for parts := pair.Key(); parts.Next(); {
		at = l.add(at, string(parts.Node().Data), parts.Node())
	}
	l.addValue(at, pair.Value())
}

func (l *lines) addValue(at key, v *unstable.Node) {
	if v.Kind != unstable.Array && v.Kind != unstable.InlineTable {
		return
	}
	for i, items := 0, v.Children(); items.Next(); i++ {
		if item := items.Node(); v.Kind == unstable.InlineTable {
			l.addPair(at, item)
		} else {
			l.addValue(l.add(at, i, item), item)
		}
	}
}

// lineOf is the line of k or, if k is missing, of the nearest key above it.
func (l *lines) lineOf(k key) int {
	for ; len(k) > 0; k = k[:len(k)-1] {
		// The decoder ignores case, and takes a lone table for a list of one.
		for _, name := range []string{k.String(), "=" + strings.ToLower(k.String()), strings.ReplaceAll(k.String(), "[1]", "")} {
			if offset, ok := l.offsets[name]; ok {
				return sort.SearchInts(l.starts, offset+1)
			}
		}
	}
	return 1
}

// keyAt is the whole key that a position is in, or whose value it is in. It is
// empty if the line has no key, as one that cannot be parsed has not.
func (l *lines) keyAt(line, column int) (k key) {
	if line > len(l.starts) {
		return nil
	}
	for _, e := range l.entries {
		_, named := e.key[len(e.key)-1].(string)
		continues := named && len(k) > 0 && len(e.key) == len(k)+1 && slices.Equal(e.key[:len(k)], k)
		if sort.SearchInts(l.starts, e.offset+1) == line && (e.offset < l.starts[line-1]+column || continues) {
			k = e.key
		}
	}
	return k
}

// keyOnLine is the key of a line whose value cannot be parsed.
func keyOnLine(text []byte, line int) key {
	rows := slices.Collect(bytes.Lines(text))
	if line > len(rows) {
		return nil
	}
	name, _, _ := bytes.Cut(rows[line-1], []byte("="))
	return indexLines(slices.Concat(slices.Concat(rows[:line-1]...), name, []byte("=0"))).keyAt(line, len(name)+1)
}

// walk follows k through the types of a document for as long as it can.
func walk(k key) (t reflect.Type, depth int) {
	t = reflect.TypeFor[document]()
	for ; depth < len(k); depth++ {
		name, named := k[depth].(string)
		switch {
		case t.Kind() == reflect.Map && named, t.Kind() == reflect.Slice && !named:
			t = t.Elem()
		case t.Kind() == reflect.Struct && slices.Contains(keysOf(t), strings.ToLower(name)):
			t = t.Field(slices.Index(keysOf(t), strings.ToLower(name))).Type
		default:
			return t, depth
		}
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
	}
	return t, depth
}

func keysOf(table reflect.Type) (keys []string) {
	for field := range table.Fields() {
		keys = append(keys, field.Tag.Get("toml"))
	}
	return keys
}

// unknownKey finds the part of k that is wrong, and says what would be right.
func unknownKey(k key) (key, string) {
	t, depth := walk(k)
	if depth == len(k) || t.Kind() != reflect.Struct {
		return k, "unknown key"
	}
	return k[:depth+1], "unknown key; those here are " + strings.Join(keysOf(t), ", ")
}

func isMismatch(problem string) bool {
	return strings.HasPrefix(problem, "cannot decode") || strings.HasPrefix(problem, "cannot store")
}

// wanted describes the value that k takes.
func wanted(k key) string {
	t, _ := walk(k)
	if t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct {
		return "a list of tables, each of which begins with a [[name]] in double brackets"
	}
	return map[reflect.Kind]string{
		reflect.String: "text in quotes", reflect.Int: "a whole number", reflect.Float64: "a number",
		reflect.Bool: "true or false", reflect.Slice: `a list, as in ["a", "b"]`, reflect.Map: "a table", reflect.Struct: "a table",
	}[t.Kind()]
}
