package gateway

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/wilco-p2p/wilco/protocol"
)

// lookUp follows a path of keys through openapi.yaml.
func lookUp(t *testing.T, keys ...string) any {
	t.Helper()
	var at any
	if err := yaml.Unmarshal([]byte(openAPI), &at); err != nil {
		t.Fatal(err)
	}
	for _, key := range keys {
		object, _ := at.(map[string]any)
		if at = object[key]; at == nil {
			t.Fatalf("openapi.yaml has no %s", strings.Join(keys, "/"))
		}
	}
	return at
}

func wantSame(t *testing.T, what string, documented, actual []string) {
	t.Helper()
	slices.Sort(documented)
	if slices.Sort(actual); !slices.Equal(documented, actual) {
		t.Errorf("%s differ\nopenapi.yaml: %q\nthe code:     %q", what, documented, actual)
	}
}

func TestOpenAPIListsEveryRoute(t *testing.T) {
	var documented, served []string
	for path, item := range lookUp(t, "paths").(map[string]any) {
		for method := range item.(map[string]any) {
			if method != "parameters" {
				documented = append(documented, strings.ToUpper(method)+" "+path)
			}
		}
	}
	for _, route := range new(Gateway).routes() {
		served = append(served, strings.ReplaceAll(route.pattern, "...}", "}"))
	}
	wantSame(t, "the routes", documented, served)
}

func TestOpenAPISchemasMatchTheTypes(t *testing.T) {
	for _, v := range []any{Problem{}, Event{}, Info{}, Pong{}, Op{}, Self{}} {
		typ := reflect.TypeOf(v)
		var fields []string
		for _, field := range reflect.VisibleFields(typ) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				fields = append(fields, name)
			}
		}
		properties := lookUp(t, "components", "schemas", typ.Name(), "properties").(map[string]any)
		wantSame(t, "the fields of "+typ.Name(), slices.Collect(maps.Keys(properties)), fields)
	}
	if got, want := fmt.Sprint(lookUp(t, "components", "schemas", "Code", "enum")), fmt.Sprint(protocol.Codes()); got != want {
		t.Errorf("the codes are %s, not %s", want, got)
	}
}

func TestOpenAPIReferencesResolve(t *testing.T) {
	for _, ref := range regexp.MustCompile(`\$ref: "#/([^"]+)"`).FindAllStringSubmatch(openAPI, -1) {
		lookUp(t, strings.Split(ref[1], "/")...)
	}
}
