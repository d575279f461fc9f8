// Package config reads wilco.toml, which configures a node and names the
// operations to serve. Every mistake is an *Error, with its file, line and key,
// and an unknown key is a mistake.
package config

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/internal/file"
	"github.com/wilco-p2p/wilco/internal/safe"
	"github.com/wilco-p2p/wilco/node"
)

// Name is the file's name in a node's directory.
const Name = "wilco.toml"

// maxSize bounds the file, and each schema that it names.
const maxSize = 1 << 20

// File is what a configuration says.
type File struct {
	// Node lacks only what belongs to the process, such as Dir and Logger.
	Node node.Config
	// Ledger is disk, memory, a PostgreSQL URL, or empty.
	Ledger string
	Ops    map[string]Op
	// Monitor is the [monitor] table. Its inspect key goes to Node.Grants.
	Monitor Monitor

	// mentions are the operations that grants and pools name.
	mentions []mention
}

// Op is an operation to serve.
type Op struct {
	// Backend is the key that says what does the work, such as exec, and Target its value.
	Backend, Target string
	Idempotent      bool
	Timeout         time.Duration
	// ClientRoots lets an MCP client's roots reach the server.
	ClientRoots bool
	// Pool is one of Node.Pools. Without one, Concurrency sizes the operation's own.
	Pool        string
	Concurrency int
	// Where is the place of Target.
	Where Place
}

// Place is where a key is.
type Place struct {
	File string
	Line int
	Key  string
}

// Error is a mistake in a file.
type Error struct {
	Place
	Problem string
}

func (e *Error) Error() string {
	if e.Key == "" {
		return safe.Text(fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Problem))
	}
	return safe.Text(fmt.Sprintf("%s:%d: %s: %s", e.File, e.Line, e.Key, e.Problem))
}

// Load reads and validates a file. saved are the peers in the node's directory,
// as node.SavedNames gives them, which the file may name too.
func Load(path string, saved map[string]string) (*File, error) {
	text, err := file.ReadText(path, maxSize)
	if err != nil {
		return nil, err
	}
	return loadText(path, text, saved)
}

// loadText is Load for text that is already read. Schemas are found beside path.
func loadText(path string, text []byte, saved map[string]string) (*File, error) {
	r := newReader(path, text)
	r.parse(text)
	if len(r.mistakes) == 0 {
		r.read()
	}
	if len(r.mistakes) == 0 {
		r.validate(saved)
	}
	if len(r.mistakes) > 0 {
		return nil, slices.MinFunc(r.mistakes, func(a, b *Error) int { return cmp.Compare(a.Line, b.Line) })
	}
	return &r.file, nil
}

// parse fills in the document.
func (r *reader) parse(text []byte) {
	tree, bad := parseTree(text)
	if bad == nil {
		r.tree = tree
		r.decode(nil, r.tree, reflect.ValueOf(&r.doc).Elem())
		return
	}
	e := &Error{Place{r.path, r.lineAt(bad.offset), bad.String()}, bad.problem}
	if cause := invisibleCause(text, e.Line); cause != "" {
		e.Problem += "; " + cause
	}
	r.mistakes = append(r.mistakes, e)
}

// invisibleCause names a character in the line that editors do not show and TOML forbids.
func invisibleCause(text []byte, line int) string {
	lines := bytes.Split(text, []byte("\n"))
	switch text = bytes.TrimSuffix(lines[min(line, len(lines))-1], []byte("\r")); {
	case bytes.ContainsRune(text, '\r'):
		return "lines end in CR alone: save the file with LF or CRLF"
	case bytes.ContainsRune(text, '\u00a0'):
		return "this line has a no-break space: type a plain one"
	}
	return ""
}

// mention is a use of an operation's name.
type mention struct {
	op string
	Place
}

// CheckServed reports a grant or a pool that names an operation which is not
// served. Load cannot check that, because a program may serve more than the file lists.
func (f *File) CheckServed(served func(op string) bool) error {
	for _, m := range f.mentions {
		switch {
		case served(m.op):
		case m.op == "inspect":
			return &Error{m.Place, fmt.Sprintf("the grant that shows this node's statistics is %q", node.OpInspect)}
		default:
			return &Error{m.Place, fmt.Sprintf("this node has no operation %q", m.op)}
		}
	}
	return nil
}
