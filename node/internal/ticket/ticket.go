// Package ticket is the text that one operator hands to another to pair their
// nodes. spec/pairing.md describes it.
package ticket

import (
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/fxamacker/cbor/v2"

	"github.com/wilco-p2p/wilco/node/internal/saved"
	"github.com/wilco-p2p/wilco/transport"
)

const (
	brand   = "wilco"
	version = "1"

	// SecretSize is in bytes.
	SecretSize = 16
	// MaxPlaces bounds Ticket.Places.
	MaxPlaces = 8
	// MaxText bounds what Parse reads.
	MaxText = 128 << 10

	checksumSize = 4
	proofContext = "wilco ticket proof\x00"
	// wrapping is what mail, chat and shells put around and into a long word.
	wrapping = "\"'`‘’“”„<>\\"
)

var errAltered = errors.New("the ticket was altered or cut short; copy all of it again")

// Ticket is an invitation to one node.
type Ticket struct {
	// Peer is the inviter's ID, and Places are its addresses, each less "ID@".
	Peer   []byte   `cbor:"1,keyasint"`
	Places []string `cbor:"2,keyasint"`
	Secret []byte   `cbor:"3,keyasint"`
	// Expires is in Unix seconds, by the inviter's clock.
	Expires int64    `cbor:"4,keyasint"`
	Ops     []string `cbor:"5,keyasint"`
	// Name is what the inviter would like to be called. It may be anything.
	Name string `cbor:"6,keyasint,omitempty"`
}

// Proof is what a joiner shows. It depends on every byte of the ticket.
type Proof [sha256.Size]byte

func proofOf(payload []byte) Proof {
	return sha256.Sum256(slices.Concat([]byte(proofContext), payload))
}

func encoding() *base32.Encoding {
	return base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)
}

func textOf(payload []byte) string {
	sum := sha256.Sum256(payload)
	return brand + version + encoding().EncodeToString(slices.Concat(payload, sum[:checksumSize]))
}

// Encode returns the ticket's text.
func (t *Ticket) Encode() (string, Proof, error) {
	if err := t.check(); err != nil {
		return "", Proof{}, err
	}
	payload, err := cbor.Marshal(t)
	return textOf(payload), proofOf(payload), err
}

// Parse reads a ticket, whatever white space, quotes and letter case it was pasted with.
func Parse(text string) (*Ticket, Proof, error) {
	payload, err := payloadOf(text)
	if err != nil {
		return nil, Proof{}, err
	}
	var t Ticket
	strict, _ := cbor.DecOptions{DupMapKey: cbor.DupMapKeyEnforcedAPF}.DecMode() // the options are valid
	if err = strict.Unmarshal(payload, &t); err == nil {
		err = t.check()
	}
	if err != nil {
		return nil, Proof{}, fmt.Errorf("the ticket is malformed: %w", err)
	}
	return &t, proofOf(payload), nil
}

func payloadOf(text string) ([]byte, error) {
	if len(text) > MaxText {
		return nil, fmt.Errorf("this is not a ticket: it is over %d bytes long", MaxText)
	}
	text = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) || strings.ContainsRune(wrapping, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, text)
	rest, branded := strings.CutPrefix(text, brand)
	switch {
	case !branded || rest == "" || rest[0] < '1' || rest[0] > '9':
		return nil, fmt.Errorf("this is not a ticket, which is one long word that begins with %s%s", brand, version)
	case rest[:1] != version:
		return nil, fmt.Errorf("the ticket is of version %s, and this program reads version %s; upgrade it", rest[:1], version)
	}
	raw, err := encoding().DecodeString(rest[1:])
	if err != nil || len(raw) < checksumSize {
		return nil, errAltered
	}
	// Writing it again checks the checksum and the last letter's spare bits.
	payload := raw[:len(raw)-checksumSize]
	if textOf(payload) != text {
		return nil, errAltered
	}
	return payload, nil
}

func (t *Ticket) check() error {
	if len(t.Secret) != SecretSize || len(t.Ops) == 0 || len(t.Places) == 0 || len(t.Places) > MaxPlaces {
		return fmt.Errorf("it needs a secret of %d bytes, an operation, and from 1 to %d addresses", SecretSize, MaxPlaces)
	}
	_, err := t.Address()
	return errors.Join(err, saved.CheckGrants(t.Ops))
}

// Address is the inviter's.
func (t *Ticket) Address() (transport.Address, error) {
	id := transport.PeerID(t.Peer).String()
	return transport.ParseAddress(id + "@" + strings.Join(t.Places, ","+id+"@"))
}
