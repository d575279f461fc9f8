package transport

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/wilco-p2p/wilco/internal/file"
)

const (
	keyMagic   = "wilco-key"
	keyVersion = "1"
)

// PeerID names a peer by its public key.
type PeerID = peer.ID

// ParsePeerID reads the text form of a peer ID.
func ParsePeerID(s string) (PeerID, error) {
	id, err := peer.Decode(strings.TrimSpace(s))
	if err != nil {
		return "", fmt.Errorf("%q is not a peer ID, which is 52 characters that begin with 12D3KooW", s)
	}
	return id, nil
}

// Identity is a node's Ed25519 key.
type Identity struct {
	id   PeerID
	key  crypto.PrivKey
	seed []byte
}

// NewIdentity returns a random identity that is stored nowhere.
func NewIdentity() (*Identity, error) {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return identityFromSeed(seed)
}

// IdentityOf returns the identity that key stands for. It keeps no reference to key.
func IdentityOf(key ed25519.PrivateKey) (*Identity, error) {
	if len(key) != ed25519.PrivateKeySize {
		return nil, fmt.Errorf("an Ed25519 private key has %d bytes, not %d", ed25519.PrivateKeySize, len(key))
	}
	return identityFromSeed(key.Seed())
}

// LoadIdentity reads a key file. If there is none the error matches fs.ErrNotExist.
func LoadIdentity(path string) (*Identity, error) {
	text, err := file.ReadText(path, maxKeyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot read the key file: %w", err)
	}
	identity, err := parseIdentity(string(text))
	if err != nil {
		return nil, fmt.Errorf("key file %s: %w", path, err)
	}
	return identity, nil
}

// LoadOrCreateIdentity reads a key file, and creates it if there is none.
// Processes that do so at once all get the same identity. A file that cannot be
// read is never replaced.
func LoadOrCreateIdentity(path string) (*Identity, error) {
	identity, err := LoadIdentity(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return identity, err
	}
	if identity, err = NewIdentity(); err != nil {
		return nil, err
	}
	if err := file.WriteAtomic(path, identity.marshal(), os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("cannot create the key file %s: %w", path, err)
	}
	return LoadIdentity(path)
}

// ID is the name by which peers know this identity.
func (i *Identity) ID() PeerID { return i.id }

// String is the ID, so that printing an identity never shows its secret.
func (i *Identity) String() string { return i.id.String() }

func identityFromSeed(seed []byte) (*Identity, error) {
	key, err := crypto.UnmarshalEd25519PrivateKey(ed25519.NewKeyFromSeed(seed))
	if err != nil {
		return nil, err
	}
	id, err := peer.IDFromPrivateKey(key)
	if err != nil {
		return nil, err
	}
	return &Identity{id: id, key: key, seed: seed}, nil
}

// derive returns a secret for one purpose, which is the same after a restart.
func (i *Identity) derive(purpose string) (secret [32]byte, err error) {
	key, err := hkdf.Key(sha256.New, i.seed, nil, purpose, len(secret))
	copy(secret[:], key)
	return secret, err
}

// marshal writes the ID beside the secret, where it serves as a checksum.
func (i *Identity) marshal() []byte {
	return fmt.Appendf(nil, "%s %s\nid %s\nsecret %x\n", keyMagic, keyVersion, i.id, i.seed)
}

func parseIdentity(text string) (*Identity, error) {
	const advice = "restore it from a backup, or move it away to get a new identity"
	words := strings.Fields(text)
	if len(words) < 2 || words[0] != keyMagic {
		return nil, fmt.Errorf("it does not begin with %q; %s", keyMagic+" "+keyVersion, advice)
	}
	if words[1] != keyVersion {
		return nil, fmt.Errorf("its format is version %.8q, and this program reads version %s; use a newer Wilco", words[1], keyVersion)
	}
	if len(words) != 6 || words[2] != "id" || words[4] != "secret" {
		return nil, fmt.Errorf("it is damaged: it should hold one id and one secret; %s", advice)
	}
	seed, err := hex.DecodeString(words[5])
	if err != nil || len(seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("it is damaged: the secret is not 64 hexadecimal digits; %s", advice)
	}
	identity, err := identityFromSeed(seed)
	if err == nil && identity.String() != words[3] {
		return nil, fmt.Errorf("it is damaged: the secret does not belong to the id; %s", advice)
	}
	return identity, err
}
