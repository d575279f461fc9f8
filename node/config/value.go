package config

import (
	"bytes"
	"fmt"
	"math"
	"sort"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/wilco-p2p/wilco/internal/timespan"
)

// reader turns a document into a File. Its methods record a mistake and go on, and
// return zero for a value that is absent.
type reader struct {
	path   string
	starts []int // the offset of each line
	tree   *element
	doc    document

	// schemas keeps each schema by its source, so that it is compiled only once.
	schemas map[string]compiled
	// grantKeys holds the key that first names each peer in Node.Grants, and
	// optionNames the name of the key behind each option of each route.
	grantKeys   map[string]key
	optionNames [][]string

	file     File
	mistakes []*Error
}

func newReader(path string, text []byte) *reader {
	r := &reader{path: path, schemas: map[string]compiled{}, grantKeys: map[string]key{}}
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

// nonzero reads a number. It refuses a 0, which node.Config would take for the default.
func nonzero[N int | float64](r *reader, k key, v *N) N {
	if v == nil {
		return 0
	}
	if *v == 0 {
		r.failf(k, "it must be above 0")
	}
	return *v
}

func trimAll(list []string) (trimmed []string) {
	for _, text := range list {
		trimmed = append(trimmed, strings.TrimSpace(text))
	}
	return trimmed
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
