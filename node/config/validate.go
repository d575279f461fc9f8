package config

import (
	"errors"
	"regexp"
	"strings"

	"github.com/wilco-p2p/wilco/node"
)

// validate has package node check the Config, and reports its mistake at the file's key.
func (r *reader) validate(saved map[string]string) {
	err := r.file.Node.Validate(saved)
	if mistake, ok := errors.AsType[*node.ConfigError](err); ok {
		r.check(r.keyOf(mistake.Path), mistake.Err)
	}
}

// keyOf translates a path in node.Config to the key that gave that value.
func (r *reader) keyOf(path []any) (k key) {
	switch {
	case path[0] == "Grants": // Some of them come from monitor.inspect.
		k, path = r.grantKeys[string(path[1].(node.MapKey))], path[2:]
	case path[0] == "Routes" && len(path) > 3: // Routes[i].Options[j]
		i, j := path[1].(int), path[3].(int)
		k, path = key{"routes", i, r.optionNames[i][j]}, path[4:]
	}
	for _, part := range path {
		switch part := part.(type) {
		case string:
			k = k.at(keyOfField(part))
		case node.MapKey:
			k = k.at(string(part))
		default:
			k = k.at(part)
		}
	}
	return k
}

var wordBoundary = regexp.MustCompile(`([a-z])([A-Z])`)

// keyOfField is a field's name in snake case, with Op written out.
func keyOfField(field string) string {
	switch field {
	case "Op":
		return "operation"
	case "Ops":
		return "operations"
	}
	return strings.ToLower(wordBoundary.ReplaceAllString(field, "${1}_${2}"))
}
