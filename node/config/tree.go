package config

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// maxDepth bounds how deeply a key is nested, and maxName the length of each of its
// parts. No valid setting comes near either.
const (
	maxDepth = 16
	maxName  = 4 << 10
)

// element is a value in the file, and where it is. The library's parser reads the
// syntax, and the tree is built here because its decoder keeps no positions, and
// takes time quadratic in the number of keys.
type element struct {
	kind   kind
	offset int
	scalar any
	items  []*element          // of a list
	names  []string            // of a table, in the order of the file
	fields map[string]*element // of a table
}

// kind is how an element was written, which decides what may be added to it.
type kind int

const (
	scalar       kind = iota
	inlineList        // [1, 2]
	tableList         // [[name]]
	inlineTable       // {a = 1}
	headedTable       // [name]
	impliedTable      // the a of [a.b], which may yet get a header of its own
	dottedTable       // the a of a.b = 1
)

func (e *element) isList() bool  { return e.kind == inlineList || e.kind == tableList }
func (e *element) isTable() bool { return e.kind >= inlineTable }

// offsetOf is the offset of k or, if k is missing, of the nearest key above it.
func (e *element) offsetOf(k key) int {
	for _, part := range k {
		switch part := part.(type) {
		case string:
			if e.fields[part] == nil {
				return e.offset
			}
			e = e.fields[part]
		case int:
			if part < len(e.items) { // A lone table stands for a list of one.
				e = e.items[part]
			}
		}
	}
	return e.offset
}

// syntaxError is a breach of TOML's own rules.
type syntaxError struct {
	key
	offset  int
	problem string
}

// cursor is an element, and the key that leads to it.
type cursor struct {
	*element
	key key
}

// parseTree takes time linear in the length of text.
func parseTree(text []byte) (*element, *syntaxError) {
	root := cursor{element: &element{kind: headedTable}}
	table := root
	var p unstable.Parser
	for p.Reset(text); p.NextExpression(); {
		var err *syntaxError
		if e := p.Expression(); e.Kind == unstable.KeyValue {
			err = table.addPair(e)
		} else {
			table, err = root.openTable(e)
		}
		if err != nil {
			return nil, err
		}
	}
	if p.Error() == nil {
		return root.element, nil
	}
	err := &syntaxError{problem: p.Error().Error()}
	if bad, ok := errors.AsType[*unstable.ParserError](p.Error()); ok {
		err.offset = min(cap(text)-cap(bad.Highlight), len(text)) // It is a part of text.
		err.key = keyOnLine(table.key, text, err.offset)
	}
	return nil, err
}

// keyOnLine is the key of a line whose value cannot be parsed, if it has one.
func keyOnLine(table key, text []byte, offset int) key {
	line, _, _ := bytes.Cut(text[bytes.LastIndexByte(text[:offset], '\n')+1:], []byte("\n"))
	name, _, _ := bytes.Cut(line, []byte("="))
	var p unstable.Parser
	if p.Reset(fmt.Appendf(nil, "%s=0", name)); !p.NextExpression() || p.Expression().Kind != unstable.KeyValue {
		return nil
	}
	k := table.at()
	for parts := p.Expression().Key(); parts.Next() && len(k) < maxDepth; {
		k = append(k, string(parts.Node().Data))
	}
	return k
}

// field finds the table's field that part names, or adds one of this kind.
func (c cursor) field(part *unstable.Node, kind kind) (_ cursor, added bool, _ *syntaxError) {
	name, offset := string(part.Data), int(part.Raw.Offset)
	if len(name) > maxName {
		return c, false, &syntaxError{c.key, offset, fmt.Sprintf("a key has %d bytes, and the limit is %d", len(name), maxName)}
	}
	found := cursor{c.fields[name], c.key.at(name)}
	added = found.element == nil
	if added {
		if c.fields == nil {
			c.fields = map[string]*element{}
		}
		found.element = &element{kind: kind, offset: offset}
		c.fields[name], c.names = found.element, append(c.names, name)
	}
	return found, added, found.checkDepth()
}

// push adds an item to a list.
func (c cursor) push(kind kind, offset int) cursor {
	c.items = append(c.items, &element{kind: kind, offset: offset})
	return c.last()
}

func (c cursor) last() cursor { return cursor{c.items[len(c.items)-1], c.key.at(len(c.items) - 1)} }

func (c cursor) checkDepth() *syntaxError {
	if len(c.key) > maxDepth {
		return &syntaxError{c.key, c.offset, "no setting is nested this deeply"}
	}
	return nil
}

func (c cursor) redefined(part *unstable.Node) *syntaxError {
	return &syntaxError{c.key, int(part.Raw.Offset), "it is already defined"}
}

// openTable follows a [header] or a [[header]] from the root.
func (c cursor) openTable(header *unstable.Node) (_ cursor, err *syntaxError) {
	for parts := header.Key(); parts.Next(); {
		part, last, want := parts.Node(), parts.IsLast(), impliedTable
		if last && header.Kind == unstable.ArrayTable {
			want = tableList
		}
		if c, _, err = c.field(part, want); err != nil {
			return c, err
		}
		switch {
		case last && c.kind != want, c.kind == scalar, c.kind == inlineList, c.kind == inlineTable:
			return c, c.redefined(part)
		case last && want == tableList:
			c = c.push(headedTable, int(part.Raw.Offset))
		case last:
			c.kind = headedTable
		case c.kind == tableList:
			c = c.last()
		}
	}
	return c, nil
}

// addPair adds key = value to a table.
func (c cursor) addPair(pair *unstable.Node) (err *syntaxError) {
	for parts := pair.Key(); parts.Next(); {
		var added bool
		if c, added, err = c.field(parts.Node(), dottedTable); err != nil {
			return err
		}
		if !added && (parts.IsLast() || c.kind != dottedTable) {
			return c.redefined(parts.Node())
		}
	}
	return c.set(pair.Value())
}

// set gives a new element its value.
func (c cursor) set(v *unstable.Node) *syntaxError {
	err := c.checkDepth()
	switch v.Kind {
	case unstable.Array:
		c.kind = inlineList
		for items := v.Children(); err == nil && items.Next(); {
			// The parser gives a nested list no offset, so it takes its parent's.
			err = c.push(scalar, max(int(items.Node().Raw.Offset), c.offset)).set(items.Node())
		}
	case unstable.InlineTable:
		c.kind = inlineTable
		for pairs := v.Children(); err == nil && pairs.Next(); {
			err = c.addPair(pairs.Node())
		}
	case unstable.String:
		c.kind, c.scalar = scalar, string(v.Data)
	default: // The library knows what numbers and dates mean.
		var one struct{ V any }
		if bad := toml.Unmarshal(fmt.Appendf(nil, "v=%s", v.Data), &one); bad != nil {
			return &syntaxError{c.key, c.offset, strings.TrimPrefix(bad.Error(), "toml: ")}
		}
		c.kind, c.scalar = scalar, one.V
	}
	return err
}
