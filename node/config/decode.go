package config

import (
	"reflect"
	"slices"
	"strings"
)

// decode stores e, which is at k, in a part of the document.
func (r *reader) decode(k key, e *element, into reflect.Value) {
	switch t := into.Type(); {
	case t.Kind() == reflect.Pointer:
		if into.IsNil() {
			into.Set(reflect.New(t.Elem()))
		}
		r.decode(k, e, into.Elem())
	case t.Kind() == reflect.Struct && e.isTable():
		r.decodeStruct(k, e, into)
	case t.Kind() == reflect.Map && e.isTable():
		if into.IsNil() {
			into.Set(reflect.MakeMap(t))
		}
		for _, name := range e.names {
			value := reflect.New(t.Elem()).Elem()
			r.decode(k.at(name), e.fields[name], value)
			into.SetMapIndex(reflect.ValueOf(name), value)
		}
	case t.Kind() == reflect.Slice && e.isList():
		into.Set(reflect.MakeSlice(t, len(e.items), len(e.items)))
		for i, item := range e.items {
			r.decode(k.at(i), item, into.Index(i))
		}
	case isTableList(t) && e.isTable(): // A lone table stands for a list of one.
		r.decode(k, &element{kind: tableList, items: []*element{e}}, into)
	case e.kind == scalar && fits(e.scalar, t):
		into.Set(reflect.ValueOf(e.scalar).Convert(t))
	default:
		r.failf(k, "it must be %s", describe(t))
	}
}

// decodeStruct ignores the case of keys.
func (r *reader) decodeStruct(k key, e *element, into reflect.Value) {
	var known []string
	for field := range into.Type().Fields() {
		known = append(known, field.Tag.Get("toml"))
	}
	for _, name := range e.names {
		i := slices.Index(known, strings.ToLower(name))
		if i < 0 {
			r.failf(k.at(name), "unknown key; those here are %s", strings.Join(known, ", "))
			return // Only the first mistake is reported.
		}
		r.decode(k.at(name), e.fields[name], into.Field(i))
		if e.fields[known[i]] == nil {
			e.fields[known[i]] = e.fields[name] // so that a mistake in its value finds its line
		}
	}
}

func fits(scalar any, t reflect.Type) bool {
	if n, whole := scalar.(int64); whole && t.Kind() != reflect.Interface {
		return t.Kind() == reflect.Float64 || t.Kind() == reflect.Int && !t.OverflowInt(n)
	}
	return reflect.TypeOf(scalar).AssignableTo(t)
}

func isTableList(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct
}

// describe names a type in TOML's terms.
func describe(t reflect.Type) string {
	if isTableList(t) {
		return "a list of tables, each of which begins with a [[name]] in double brackets"
	}
	return map[reflect.Kind]string{
		reflect.String: "text in quotes", reflect.Int: "a whole number", reflect.Float64: "a number",
		reflect.Bool: "true or false", reflect.Slice: `a list, as in ["a", "b"]`, reflect.Map: "a table", reflect.Struct: "a table",
		reflect.Interface: "a number, or text in quotes",
	}[t.Kind()]
}
