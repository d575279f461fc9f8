package plain

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"
	libp2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"

	"github.com/wilco-p2p/wilco/spec"
)

func TestIdentityVectors(t *testing.T) {
	var vectors struct {
		Peers        []struct{ Seed, Text string }
		Certificates []struct {
			Name, Peer string
			Chain      []string
		}
	}
	check := func(b []byte, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	check(nil, json.Unmarshal(check(spec.Files.ReadFile("vectors/identity.json")), &vectors))

	for _, v := range vectors.Peers {
		if got := Identity(ed25519.NewKeyFromSeed(check(hex.DecodeString(v.Seed)))).PeerID(); got != v.Text {
			t.Errorf("the seed %s gives %s, want %s", v.Seed, got, v.Text)
		}
	}
	for _, v := range vectors.Certificates {
		var chain []*x509.Certificate
		for _, der := range v.Chain {
			cert, err := x509.ParseCertificate(check(hex.DecodeString(der)))
			check(nil, err)
			chain = append(chain, cert)
		}
		if got, err := Verify(chain); got != v.Peer {
			t.Errorf("%s: got %q, %v; want %q", v.Name, got, err, v.Peer)
		}
		if got := libp2pVerdict(chain); got != v.Peer {
			t.Errorf("%s: go-libp2p finds %q, and the vector says %q", v.Name, got, v.Peer)
		}
	}
}

func libp2pVerdict(chain []*x509.Certificate) string {
	key, err := libp2ptls.PubKeyFromCertChain(chain)
	if err != nil {
		return ""
	}
	id, _ := peer.IDFromPublicKey(key) // On error it is empty.
	return id.String()
}
