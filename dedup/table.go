package dedup

import "maps"

// table is a map that gives memory back as it empties, which Go's own does not.
// The zero table is empty.
type table[V any] struct {
	all  map[Key]V
	peak int
}

func (t *table[V]) get(key Key) V { return t.all[key] }

func (t *table[V]) put(key Key, v V) {
	if t.all == nil {
		t.all = map[Key]V{}
	}
	t.all[key] = v
	t.peak = max(t.peak, len(t.all))
}

func (t *table[V]) remove(key Key) {
	delete(t.all, key)
	if mostlyEmpty(len(t.all), t.peak) {
		smaller := make(map[Key]V, len(t.all))
		maps.Copy(smaller, t.all)
		t.all, t.peak = smaller, len(smaller)
	}
}

func (t *table[V]) unfinished(record func(V) *Record) (records []Record) {
	for _, v := range t.all {
		if r := record(v); r.Unfinished() {
			records = append(records, *r)
		}
	}
	return records
}

// mostlyEmpty reports whether a container is worth copying into a smaller one.
// Small ones are not, so that steady traffic never copies.
func mostlyEmpty(length, capacity int) bool { return capacity > 8192 && length < capacity/8 }
