package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/wilco-p2p/wilco/internal/file"
	"github.com/wilco-p2p/wilco/node/internal/sorted"
)

// compiled is a schema, or why it could not be compiled.
type compiled struct {
	resolved *jsonschema.Resolved
	err      error
}

// schema compiles a JSON Schema, given in place or as the name of its file.
func (r *reader) schema(k key, given *string) func([]byte) error {
	if given == nil {
		return nil
	}
	source := strings.TrimSpace(*given)
	schema, seen := r.schemas[source]
	if !seen {
		schema.resolved, schema.err = r.loadSchema(source)
		r.schemas[source] = schema
	}
	r.check(k, schema.err)
	return func(reply []byte) error {
		var value any
		if err := json.Unmarshal(reply, &value); err != nil {
			return fmt.Errorf("the reply is not JSON: %w", err)
		}
		if err := schema.resolved.Validate(value); err != nil {
			return fmt.Errorf("the reply does not fit its schema: %w", err)
		}
		return nil
	}
}

func (r *reader) loadSchema(source string) (*jsonschema.Resolved, error) {
	if strings.HasPrefix(source, "{") {
		return compileSchema([]byte(source))
	}
	if !filepath.IsAbs(source) {
		source = filepath.Join(filepath.Dir(r.path), source)
	}
	text, err := file.ReadText(source, maxSize)
	if err != nil {
		return nil, err
	}
	return compileSchema(text)
}

func compileSchema(text []byte) (*jsonschema.Resolved, error) {
	var schema jsonschema.Schema
	var tree any
	if err := cmp.Or(json.Unmarshal(text, &schema), json.Unmarshal(text, &tree), checkTypes(tree)); err != nil {
		return nil, err
	}
	return schema.Resolve(nil) // with no loader, it fetches nothing
}

// checkTypes refuses a misspelt type in a schema or a list of them. The library
// would take it, and then reject every reply after its work had been done.
func checkTypes(schema any) (err error) {
	list, _ := schema.([]any)
	for _, item := range list {
		err = cmp.Or(err, checkTypes(item))
	}
	keywords, _ := schema.(map[string]any)
	for keyword, value := range sorted.All(keywords) {
		switch keyword {
		case "type":
			err = cmp.Or(err, checkType(value))
		case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
			byName, _ := value.(map[string]any)
			for _, each := range sorted.All(byName) {
				err = cmp.Or(err, checkTypes(each))
			}
		case "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems",
			"unevaluatedItems", "contains", "additionalProperties", "unevaluatedProperties", "propertyNames":
			err = cmp.Or(err, checkTypes(value))
		}
	}
	return err
}

func checkType(value any) error {
	types := []any{"array", "boolean", "integer", "null", "number", "object", "string"}
	names, isList := value.([]any)
	if !isList {
		names = []any{value}
	}
	for _, name := range names {
		if !slices.Contains(types, name) {
			return fmt.Errorf("the type %q is not one of %v", fmt.Sprint(name), types)
		}
	}
	return nil
}
