// Package sorted walks a map in a fixed order, so that the same input always gets the same error.
package sorted

import (
	"iter"
	"maps"
	"slices"
)

// All visits m in the order of its keys.
func All[V any](m map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if !yield(key, m[key]) {
				return
			}
		}
	}
}
