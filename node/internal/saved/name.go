package saved

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/wilco-p2p/wilco/transport"
)

const (
	maxName = 40
	// maxSuggestion leaves room for a suffix.
	maxSuggestion = 24

	alphanumeric = "abcdefghijklmnopqrstuvwxyz0123456789"
	punctuation  = "._-"
)

// Name returns text as it is saved. A name needs no quotes in a shell, and
// cannot be taken for a flag, an address or a peer ID.
func Name(text string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	_, notID := transport.ParsePeerID(name)
	if name == "" || len(name) > maxName || notID == nil ||
		strings.Trim(name, alphanumeric+punctuation) != "" || strings.Contains(punctuation, name[:1]) {
		return "", fmt.Errorf("%q cannot be a name, which is up to %d letters, digits, dots, dashes and underscores, and begins with a letter or digit", text, maxName)
	}
	return name, nil
}

// Suggestion makes a name of whatever a peer would like to be called.
func Suggestion(text string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !strings.ContainsRune(alphanumeric, r) })
	text = strings.Join(words, "-")
	name, _ := Name(strings.TrimRight(text[:min(len(text), maxSuggestion)], "-"))
	return cmp.Or(name, "peer")
}
