package conform

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/wilco-p2p/wilco/protocol"
)

// vars are a case's variables. One that is first used in an expectation takes
// the value that arrives; one that is first used otherwise is a random ID.
type vars map[string]string

// expand fills in variables, and reads "3*ab" as "ababab" and `3*\7` as three bytes of that value.
func (v vars) expand(text string) string {
	count, piece, ok := strings.Cut(text, "*")
	if n, err := strconv.Atoi(count); ok && err == nil {
		var b byte
		if _, err := fmt.Sscanf(piece, `\%d`, &b); err == nil {
			piece = string([]byte{b})
		}
		return strings.Repeat(piece, n)
	}
	return os.Expand(text, func(name string) string {
		if _, ok := v[name]; !ok {
			v[name] = protocol.NewID().String()
		}
		return v[name]
	})
}

// fill sets the fields of the struct that root points to.
func (v vars) fill(root any, list args) error {
	for _, a := range list {
		if err := set(root, a.field, v.expand(a.value)); err != nil {
			return fmt.Errorf("%s: %w", a.field, err)
		}
	}
	return nil
}

// unbound returns the name of the variable that a would give a value to.
func (v vars) unbound(a arg) (name string, ok bool) {
	name, ok = strings.CutPrefix(a.value, "$")
	_, bound := v[name]
	return name, ok && !bound && a.op == "="
}

// match says how the struct that root points to differs from list. With bind,
// it gives unbound variables their values.
func (v vars) match(root any, list args, bind bool) error {
	for _, a := range list {
		got, err := get(root, a.field)
		if err != nil {
			panic(err) // The cases are compiled in, so this is a slip in one, and must not pass for "never".
		}
		if name, ok := v.unbound(a); ok {
			if bind {
				v[name] = got
			}
		} else if want := v.expand(a.value); !holds(got, a.op, want) {
			return fmt.Errorf("got %s = %s, want %s %s", a.field, abridge(got), a.op, abridge(want))
		}
	}
	return nil
}
