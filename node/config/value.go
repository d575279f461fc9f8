package config

import (
	"bytes"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/wilco-p2p/wilco/internal/timespan"
	"github.com/wilco-p2p/wilco/transport"
)

// reader turns a document into a File. Its methods note a mistake and go on, and
// return zero for a value that is absent.
type reader struct {
	path   string
	starts []int // the offset of each line
	saved  map[string]string
	tree   *element
	doc    document

	// What is named many times is worked out once.
	addresses map[string]parsed[transport.PeerID]
	schemas   map[string]parsed[*jsonschema.Resolved]

	file     File
	mistakes []*Error
}

type parsed[T any] struct {
	value T
	err   error
}

// once returns what parse made of name the first time.
func once[T any](seen map[string]parsed[T], name string, parse func() (T, error)) (T, error) {
	p, ok := seen[name]
	if !ok {
		p.value, p.err = parse()
		seen[name] = p
	}
	return p.value, p.err
}

func newReader(path string, text []byte, saved map[string]string) *reader {
	r := &reader{path: path, saved: saved, addresses: map[string]parsed[transport.PeerID]{}, schemas: map[string]parsed[*jsonschema.Resolved]{}}
	offset := 0
	for line := range bytes.Lines(text) {
		r.starts, offset = append(r.starts, offset), offset+len(line)
	}
	return r
}

func (r *reader) lineAt(offset int) int { return max(sort.SearchInts(r.starts, offset+1), 1) }

func (r *reader) place(k key) Place { return Place{r.path, r.lineAt(r.tree.offsetOf(k)), k.String()} }

func (r *reader) failf(k key, format string, args ...any) {
	r.mistakes = append(r.mistakes, &Error{r.place(k), fmt.Sprintf(format, args...)})
}

func (r *reader) check(k key, err error) {
	if err != nil {
		r.failf(k, "%v", err)
	}
}

func (r *reader) duration(k key, v any) time.Duration {
	if v == nil {
		return 0
	}
	d, err := timespan.Parse(fmt.Sprint(v))
	r.check(k, err)
	return d
}

func (r *reader) count(k key, v *int, least int) int {
	if v == nil {
		return 0
	}
	if *v < least || *v > math.MaxInt32 {
		r.failf(k, "%d is not from %d to %d", *v, least, math.MaxInt32)
	}
	return *v
}

// number is above 0, and at most limit.
func (r *reader) number(k key, v *float64, limit float64) float64 {
	if v == nil {
		return 0
	}
	if !(*v > 0 && *v <= limit) {
		r.failf(k, "it must be above 0 and at most %g, not %g", limit, *v)
	}
	return *v
}

// size reads a number of bytes. KB is 1,000 of them, and KiB 1,024.
func (r *reader) size(k key, v any) int {
	if v == nil {
		return 0
	}
	text := strings.TrimSpace(fmt.Sprint(v))
	n, err := humanize.ParseBytes(text)
	switch {
	case strings.ContainsAny(text, ".,"): // Either may mark decimals or thousands, depending on who wrote it.
		r.failf(k, `%q has a point or a comma; write a whole number, as in "1500KB"`, text)
	case err != nil || n == 0 || n > math.MaxInt:
		r.failf(k, `%q is not a size above zero, such as "64KiB" or "16MiB"`, text)
	default:
		return int(n)
	}
	return 0
}

// sorted makes the mistake that is reported the same each time.
func sorted[V any](m map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, name := range slices.Sorted(maps.Keys(m)) {
			if !yield(name, m[name]) {
				return
			}
		}
	}
}
