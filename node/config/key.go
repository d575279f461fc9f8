package config

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// key leads from the top of the file to a value, by names and, in lists, numbers.
type key []any

func (k key) at(more ...any) key { return slices.Concat(k, more) }

var bare = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// maxShown is the most of one name that a message repeats.
const maxShown = 200

// String counts from 1, as in routes[1].fallbacks[2].peer.
func (k key) String() string {
	var b strings.Builder
	for _, part := range k {
		switch name, named := part.(string); {
		case !named:
			fmt.Fprintf(&b, "[%d]", part.(int)+1)
		case len(name) > maxShown:
			fmt.Fprintf(&b, ".%q…", name[:maxShown])
		case bare.MatchString(name):
			b.WriteString("." + name)
		default:
			b.WriteString("." + strconv.Quote(name))
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}
