package conform

import (
	"cmp"
	"encoding"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/wilco-p2p/wilco/protocol"
)

// field finds the field that a transcript calls "limits.body" in the struct
// that root points to. With create, it fills in nil pointers on the way.
func field(root any, path string, create bool) (reflect.Value, error) {
	if f, ok := root.(*frame); ok && path != "body" {
		root = f.Header
	}
	if _, ok := root.(*protocol.Result); ok && slices.Contains([]string{"code", "ran", "retry_after"}, path) {
		path = "fault." + path
	}
	v := reflect.ValueOf(root)
	for name := range strings.SplitSeq(path, ".") {
		if v = child(v, name, create); !v.IsValid() {
			return v, fmt.Errorf("%T has no field %q", root, path)
		}
	}
	if strings.HasPrefix(path, "content.") { // Like a list of IDs, a fingerprint is written in hexadecimal.
		v = v.Addr().Convert(reflect.TypeFor[*protocol.IDs]()).Elem()
	}
	return v, nil
}

func child(v reflect.Value, name string, create bool) reflect.Value {
	if ops, ok := v.Interface().([]protocol.Op); ok {
		op, _ := (&protocol.Hello{Ops: ops}).Op(name)
		return reflect.ValueOf(op)
	}
	if v.Kind() == reflect.Pointer && v.IsNil() {
		empty := reflect.New(v.Type().Elem())
		if create {
			v.Set(empty)
		}
		v = empty
	}
	name = strings.ReplaceAll(name, "_", "")
	return reflect.Indirect(v).FieldByNameFunc(func(field string) bool { return strings.EqualFold(field, name) })
}

// get returns a field as a transcript writes it.
func get(root any, path string) (string, error) {
	v, err := field(root, path, false)
	if err != nil {
		return "", err
	}
	switch x := v.Interface().(type) {
	case []byte:
		return string(x), nil
	case protocol.IDs:
		return hex.EncodeToString(x), nil
	case protocol.ID:
		if x.IsZero() {
			return "", nil
		}
	}
	return fmt.Sprint(v.Interface()), nil
}

// set is the reverse of get. Lists and maps are written in JSON.
func set(root any, path, text string) error {
	v, err := field(root, path, true)
	if err != nil {
		return err
	}
	switch p := v.Addr().Interface().(type) {
	case *[]byte:
		*p = []byte(text)
	case *protocol.IDs:
		*p, err = hex.DecodeString(text)
	case encoding.TextUnmarshaler:
		if text != "" {
			err = p.UnmarshalText([]byte(text))
		}
	default:
		if v.Kind() != reflect.String {
			return json.Unmarshal([]byte(text), p)
		}
		v.SetString(text)
	}
	return err
}

// holds reports whether got stands in the relation op to want.
func holds(got, op, want string) bool {
	switch op {
	case "=":
		return got == want || want == "*"
	case "!=":
		return got != want
	case "~":
		return strings.Contains(got, want)
	}
	x, errGot := strconv.ParseFloat(got, 64)
	y, errWant := strconv.ParseFloat(want, 64)
	return errGot == nil && errWant == nil && (op == "<" && x < y || op == ">" && x > y)
}

// describe lists the fields of the struct that root points to, but for those that are zero.
func describe(root any) string {
	var b strings.Builder
	for f, v := range reflect.ValueOf(root).Elem().Fields() {
		if v.IsZero() || f.Name == "At" {
			continue
		}
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		fmt.Fprintf(&b, " %s=", cmp.Or(name, strings.ToLower(f.Name)))
		switch x := v.Interface().(type) {
		case []byte:
			b.WriteString(abridge(string(x)))
		case protocol.IDs:
			fmt.Fprintf(&b, "%x", []byte(x))
		case *protocol.Content:
			fmt.Fprintf(&b, "{ body=%x meta=%x }", x.Body, x.Meta)
		case *protocol.Fault:
			fmt.Fprintf(&b, "{%s }", describe(x))
		default:
			quoted := strconv.Quote(fmt.Sprintf("%+v", x)) // It is a peer's text.
			b.WriteString(quoted[1 : len(quoted)-1])
		}
	}
	return b.String()
}

func abridge(text string) string {
	const most = 60
	if len(text) <= most {
		return strconv.Quote(text)
	}
	return fmt.Sprintf("%q… (%d bytes)", text[:most/5], len(text))
}
