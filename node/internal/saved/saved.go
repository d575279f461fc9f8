// Package saved is the file in which a node keeps its peers and its invites.
// They share a file so that one write both spends an invite and saves its joiner.
package saved

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/wilco-p2p/wilco/internal/file"
	"github.com/wilco-p2p/wilco/protocol"
	"github.com/wilco-p2p/wilco/transport"
)

const (
	version  = 1
	maxPeers = 8192
	maxFile  = 32 << 20
)

// File is what is saved. Its maps' values are replaced, never changed in place.
type File struct {
	Peers map[transport.PeerID]Peer
	// Invites are by the hash of their proof, in hexadecimal.
	Invites map[string]Invite
}

// Peer is one saved peer. It need have no name and no grant.
type Peer struct {
	Name    string
	Address transport.Address
	Grants  []string
}

// Invite is what is remembered of a ticket, from which no ticket can be made.
type Invite struct {
	Ops     []string  `json:"ops"`
	Expires time.Time `json:"expires"`
	// Name is for the joiner, if the operator chose one.
	Name string `json:"name,omitempty"`
	// UsedBy is the joiner's peer ID.
	UsedBy string `json:"used_by,omitempty"`
}

type document struct {
	Version int               `json:"version"`
	Peers   []entry           `json:"peers"`
	Invites map[string]Invite `json:"invites,omitempty"`
}

type entry struct {
	Name    string   `json:"name,omitempty"`
	Address string   `json:"address"`
	Grants  []string `json:"grants,omitempty"`
}

// Clone returns a copy that may be edited, also of the zero File.
func (f File) Clone() File {
	clone := File{map[transport.PeerID]Peer{}, map[string]Invite{}}
	maps.Copy(clone.Peers, f.Peers)
	maps.Copy(clone.Invites, f.Invites)
	return clone
}

// Load reads path, which need not exist.
func Load(path string) (File, error) {
	text, err := file.ReadText(path, maxFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return File{}.Clone(), nil
	case err != nil:
		return File{}, err
	}
	f, err := parse(text)
	if err != nil {
		return File{}, fmt.Errorf("the saved peers in %s: %w; mend the file, or move it away to start with none", path, err)
	}
	return f, nil
}

// Save replaces path, whole or not at all.
func (f File) Save(path string) error {
	text, err := f.marshal()
	if err == nil {
		err = file.WriteAtomic(path, text, os.Rename)
	}
	if err != nil {
		return fmt.Errorf("cannot save the peers in %s: %w", path, err)
	}
	return nil
}

func (f File) marshal() ([]byte, error) {
	doc := document{Version: version, Peers: []entry{}, Invites: f.Invites}
	for _, id := range slices.Sorted(maps.Keys(f.Peers)) {
		p := f.Peers[id]
		doc.Peers = append(doc.Peers, entry{p.Name, p.Address.String(), p.Grants})
	}
	text, err := json.MarshalIndent(doc, "", "  ")
	if len(doc.Peers) > maxPeers || len(text) >= maxFile {
		return nil, fmt.Errorf("the limit is %d peers in %d bytes; remove some", maxPeers, maxFile)
	}
	return append(text, '\n'), err
}

func parse(text []byte) (File, error) {
	var doc document
	err := json.Unmarshal(text, &doc)
	if err == nil { // A misspelt key would be lost at the next save.
		strict := json.NewDecoder(bytes.NewReader(text))
		strict.DisallowUnknownFields()
		err = strict.Decode(new(document))
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d is not valid JSON: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	switch {
	case doc.Version > version:
		return File{}, fmt.Errorf("its format is version %d, and this program reads version %d", doc.Version, version)
	case err != nil:
		return File{}, err
	case doc.Version != version:
		return File{}, errors.New("it has no version")
	case len(doc.Peers) > maxPeers:
		return File{}, fmt.Errorf("it has %d peers, and the limit is %d", len(doc.Peers), maxPeers)
	}
	f, names := File{Invites: doc.Invites}.Clone(), map[string]bool{}
	for i, e := range doc.Peers {
		p, err := e.peer()
		if _, twice := f.Peers[p.Address.Peer]; err == nil && (twice || names[p.Name]) {
			err = errors.New("an earlier one has the same name or ID")
		}
		if err != nil {
			return File{}, fmt.Errorf("peer %d: %w", i+1, err)
		}
		f.Peers[p.Address.Peer], names[p.Name] = p, p.Name != ""
	}
	for hash, invite := range f.Invites {
		if err := invite.check(); err != nil {
			return File{}, fmt.Errorf("invite %q: %w", hash, err)
		}
	}
	return f, nil
}

func (e entry) peer() (p Peer, err error) {
	if e.Name != "" {
		p.Name, err = Name(e.Name)
		if err != nil {
			return p, err
		}
	}
	p.Address, err = transport.ParseAddress(e.Address)
	if err != nil {
		return p, err
	}
	p.Grants = slices.Compact(slices.Sorted(slices.Values(e.Grants)))
	return p, CheckGrants(p.Grants)
}

func (i Invite) check() error {
	if name, _ := Name(i.Name); name != i.Name {
		return fmt.Errorf("%q is not a name in lower case", i.Name)
	}
	return CheckGrants(i.Ops)
}

// CheckGrants requires each of ops to be an operation's name, or "*".
func CheckGrants(ops []string) error {
	for _, op := range ops {
		if err := protocol.CheckOp(op); err != nil && op != "*" {
			return err
		}
	}
	return nil
}
