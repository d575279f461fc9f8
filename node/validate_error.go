package node

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wilco-p2p/wilco/node/internal/sorted"
	"github.com/wilco-p2p/wilco/transport"
)

// ConfigError is a mistake in a Config. It matches ErrBadRequest.
type ConfigError struct {
	// Path leads from Config to the value that is wrong. Each element is a field's
	// name as a string, a slice's index as an int, or a MapKey. After a route's option
	// it goes on into the Breaker, or the list of fallbacks, that the option was given.
	Path []any
	Err  error
}

// MapKey is a map's key in a ConfigError's Path.
type MapKey string

// Error writes the path as Go would, as in Groups["team"].Members[1].
func (e *ConfigError) Error() string {
	var path strings.Builder
	for _, part := range e.Path {
		if field, ok := part.(string); ok {
			path.WriteString("." + field)
		} else {
			fmt.Fprintf(&path, "[%#v]", part)
		}
	}
	return fmt.Sprintf("%s: %v", strings.TrimPrefix(path.String(), "."), e.Err)
}

// Unwrap returns Err and ErrBadRequest.
func (e *ConfigError) Unwrap() []error { return []error{e.Err, ErrBadRequest} }

// validator checks a Config, and keeps the first mistake that it finds.
type validator struct {
	*Config
	laterPeers bool // a route may use a name that is not known yet
	resolve    func(peer string) (transport.Address, error)
	members    map[string][]transport.PeerID // of each group
	err        error
}

// at is the Path of a ConfigError.
type at []any

func (a at) then(more ...any) at { return slices.Concat(a, more) }

// check records err, if there is one. The path of a ConfigError continues path.
func (v *validator) check(path at, err error) {
	if inner, ok := errors.AsType[*ConfigError](err); ok {
		path, err = path.then(inner.Path...), inner.Err
	}
	if err != nil && v.err == nil {
		v.err = &ConfigError{path, err}
	}
}

func (v *validator) require(ok bool, path at, format string, args ...any) {
	if !ok {
		v.check(path, fmt.Errorf(format, args...))
	}
}

// fields are the numbers in a struct, by name.
type fields map[string]int64

func (v *validator) notNegative(path at, numbers fields) {
	for field, n := range sorted.All(numbers) {
		v.require(n >= 0, path.then(field), "it cannot be negative")
	}
}
