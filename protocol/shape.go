package protocol

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// CBOR's major types.
const (
	majorUint   = 0
	majorBytes  = 2
	majorText   = 3
	majorArray  = 4
	majorMap    = 5
	majorSimple = 7
)

// A shape is the CBOR type that a value must have. The CBOR library is more
// forgiving than the spec: it takes null for anything, an array for bytes, and
// text for a key. A reader that let those pass could see another request than
// a strict one. The nil shape, of an unknown key's value, matches anything.
type shape struct {
	major  byte
	items  *shape   // of an array, or of both sides of a map of text
	fields []*shape // of a struct, by key
}

// shapes holds the shape of each frame's header, and never changes.
var shapes = func() (all [TypeGoAway + 1]*shape) {
	for t := TypeHello; t <= TypeGoAway; t++ {
		all[t] = shapeOf(reflect.TypeOf(New(t)))
	}
	return all
}()

func shapeOf(t reflect.Type) *shape {
	switch t.Kind() {
	case reflect.Pointer:
		return shapeOf(t.Elem())
	case reflect.Bool:
		return &shape{major: majorSimple}
	case reflect.String:
		return &shape{major: majorText}
	case reflect.Array, reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return &shape{major: majorBytes}
		}
		return &shape{major: majorArray, items: shapeOf(t.Elem())}
	case reflect.Map:
		return &shape{major: majorMap, items: shapeOf(t.Elem())}
	case reflect.Struct:
		return &shape{major: majorMap, fields: fieldShapes(t)}
	default:
		return &shape{major: majorUint}
	}
}

func fieldShapes(t reflect.Type) (fields []*shape) {
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("cbor"), ",")
		if key, err := strconv.Atoi(name); err == nil {
			fields = append(fields, make([]*shape, max(0, key+1-len(fields)))...)
			fields[key] = shapeOf(f.Type)
		}
	}
	return fields
}

// match checks the first item of b and returns what follows it. The decoder
// must have found b well-formed, which also bounds the recursion.
func (s *shape) match(b []byte) (rest []byte, err error) {
	major, n, rest := head(b)
	if s != nil && major != s.major {
		return nil, fmt.Errorf("a value has CBOR major type %d, not %d", major, s.major)
	}
	const cborFalse, cborTrue = 0xf4, 0xf5
	switch {
	case major == majorSimple && s != nil && b[0] != cborFalse && b[0] != cborTrue:
		return nil, errors.New("a value is neither true nor false")
	case major == majorBytes, major == majorText:
		return rest[n:], nil
	case major == majorMap && s != nil && s.fields != nil:
		return s.matchFields(rest, n)
	case major == majorMap:
		return s.matchItems(rest, 2*n)
	case major == majorArray:
		return s.matchItems(rest, n)
	}
	return rest, nil
}

func (s *shape) matchItems(b []byte, n uint64) (_ []byte, err error) {
	var items *shape
	if s != nil {
		items = s.items
	}
	for ; n > 0 && err == nil; n-- {
		b, err = items.match(b)
	}
	return b, err
}

func (s *shape) matchFields(b []byte, n uint64) (_ []byte, err error) {
	for range n {
		major, key, value := head(b)
		if major != majorUint {
			return nil, errors.New("a key is not an unsigned integer")
		}
		var field *shape
		if key < uint64(len(s.fields)) {
			field = s.fields[key]
		}
		if b, err = field.match(value); err != nil {
			return nil, fmt.Errorf("key %d: %w", key, err)
		}
	}
	return b, nil
}

// head splits off an item's major type and argument.
func head(b []byte) (major byte, arg uint64, rest []byte) {
	const oneByteFollows = 24
	major, info := b[0]>>5, b[0]&0x1f
	if info < oneByteFollows {
		return major, uint64(info), b[1:]
	}
	end := 1 + 1<<(info-oneByteFollows)
	for _, c := range b[1:end] {
		arg = arg<<8 | uint64(c)
	}
	return major, arg, b[end:]
}
