// Package plain is spec/libp2p.md on a plain QUIC library: identities,
// certificates and stream negotiation, with no libp2p code.
package plain

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mr-tron/base58"
)

const (
	keyPrefix    = "\x08\x01\x12\x20"
	peerIDPrefix = "\x00\x24"
	signedPrefix = "libp2p-tls-handshake:"
)

func extensionID() asn1.ObjectIdentifier { return []int{1, 3, 6, 1, 4, 1, 53594, 1, 1} }

// signedKey is the value of the certificate's extension.
type signedKey struct{ Key, Signature []byte }

// Identity is a peer's key pair.
type Identity ed25519.PrivateKey

// NewIdentity makes a random identity.
func NewIdentity() Identity {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return Identity(ed25519.NewKeyFromSeed(seed))
}

// PeerID is the text form of the identity's peer ID.
func (id Identity) PeerID() string { return peerID(id.encodedKey()) }

func (id Identity) encodedKey() []byte { return append([]byte(keyPrefix), id[ed25519.SeedSize:]...) }

func peerID(encodedKey []byte) string {
	return base58.Encode(append([]byte(peerIDPrefix), encodedKey...))
}

// Quirk is something unusual about a handshake.
type Quirk string

// A peer must accept the first two, and refuse the rest.
const (
	Ordinary  Quirk = ""
	Critical  Quirk = "critical"  // the extension is marked critical
	Anonymous Quirk = "anonymous" // there is no certificate
	Bare      Quirk = "bare"      // it has no extension
	Forged    Quirk = "forged"    // another identity signed the extension
	Stolen    Quirk = "stolen"    // it is genuine, but its key is not at hand
	Expired   Quirk = "expired"   // it is no longer valid
	Doubled   Quirk = "doubled"   // there are two
	OtherALPN Quirk = "alpn"      // the protocol is not libp2p
)

// TLS configures either end of a handshake. It accepts any peer that proves an identity.
func (id Identity) TLS(quirk Quirk) (*tls.Config, error) {
	cert, err := id.certificate(quirk)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             []string{"libp2p"},
		Certificates:           []tls.Certificate{cert},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, //nolint:gosec // Verify stands in for an authority.
		VerifyConnection: func(state tls.ConnectionState) error {
			_, err := Verify(state.PeerCertificates)
			return err
		},
	}
	switch quirk {
	case Anonymous:
		config.Certificates = nil
	case Stolen:
		config.Certificates[0].PrivateKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case Doubled:
		config.Certificates[0].Certificate = slices.Repeat(cert.Certificate, 2)
	case OtherALPN:
		config.NextProtos = []string{"h3"}
	case Ordinary, Critical, Bare, Forged, Expired:
	default:
		err = fmt.Errorf("there is no quirk %q", quirk)
	}
	return config, err
}

func (id Identity) certificate(quirk Quirk) (cert tls.Certificate, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return cert, err
	}
	info, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return cert, err
	}
	signer := id
	if quirk == Forged {
		signer = NewIdentity()
	}
	signature := ed25519.Sign(ed25519.PrivateKey(signer), append([]byte(signedPrefix), info...))
	value, err := asn1.Marshal(signedKey{id.encodedKey(), signature})
	if err != nil {
		return cert, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "wilco"},
		NotBefore: time.Now().Add(-2 * time.Hour),
		NotAfter:  time.Now().Add(24 * time.Hour),
	}
	if quirk == Expired {
		template.NotAfter = time.Now().Add(-time.Hour)
	}
	if quirk != Bare {
		template.ExtraExtensions = []pkix.Extension{{Id: extensionID(), Critical: quirk == Critical, Value: value}}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// Verify applies rule Q4 to a peer's certificates, and returns its peer ID.
func Verify(chain []*x509.Certificate) (string, error) {
	if len(chain) != 1 {
		return "", fmt.Errorf("there are %d certificates, not one", len(chain))
	}
	cert := chain[0]
	if now := time.Now(); now.Before(cert.NotBefore) || now.After(cert.NotAfter) {
		return "", fmt.Errorf("the certificate is valid from %v to %v", cert.NotBefore, cert.NotAfter)
	}
	for _, oid := range cert.UnhandledCriticalExtensions {
		if !oid.Equal(extensionID()) {
			return "", fmt.Errorf("the certificate has the unknown critical extension %v", oid)
		}
	}
	i := slices.IndexFunc(cert.Extensions, func(e pkix.Extension) bool { return e.Id.Equal(extensionID()) })
	if i < 0 {
		return "", errors.New("the certificate lacks libp2p's extension")
	}
	var signed signedKey
	if _, err := asn1.Unmarshal(cert.Extensions[i].Value, &signed); err != nil {
		return "", fmt.Errorf("libp2p's extension: %w", err)
	}
	key, ok := bytes.CutPrefix(signed.Key, []byte(keyPrefix))
	if !ok || len(key) != ed25519.PublicKeySize {
		return "", errors.New("the identity is not an Ed25519 key")
	}
	if !ed25519.Verify(key, append([]byte(signedPrefix), cert.RawSubjectPublicKeyInfo...), signed.Signature) {
		return "", errors.New("the identity did not sign the certificate's key")
	}
	return peerID(signed.Key), nil
}
