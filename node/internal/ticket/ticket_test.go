package ticket

import (
	"encoding/hex"
	"os"
	"reflect"
	"strings"
	"testing"
)

func example(t testing.TB) (*Ticket, string, Proof) {
	peer, _ := hex.DecodeString("002408011220" + "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a")
	ticket := &Ticket{
		Peer: peer, Places: []string{"192.0.2.7:4710"}, Secret: []byte("0123456789abcdef"),
		Expires: 1800000000, Ops: []string{"search"}, Name: "research",
	}
	text, proof, err := ticket.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return ticket, text, proof
}

func TestSpecsExampleIsWhatWeWrite(t *testing.T) {
	_, text, proof := example(t)
	page, err := os.ReadFile("../../../spec/pairing.md")
	joined := strings.Join(strings.Fields(string(page)), "")
	if err != nil || !strings.Contains(joined, text) || !strings.Contains(joined, hex.EncodeToString(proof[:])) {
		t.Errorf("the spec lacks %s or %x: %v", text, proof, err)
	}
}

func TestPastingDoesNoHarm(t *testing.T) {
	want, text, wantProof := example(t)
	for _, pasted := range []string{
		text, strings.ToUpper(text), "\ufeff " + text + "\r\n", `"` + text + `"`, "“" + text + "”", "`" + text + "`",
		text[:3] + " " + text[3:70] + " \\\n\t" + text[70:], "> " + text[:70] + "\n> " + text[70:], text[:50] + "\u00a0\u200b\u00ad" + text[50:],
	} {
		if got, proof, err := Parse(pasted); err != nil || proof != wantProof || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: %+v, %v", pasted, got, err)
		}
	}
}

func TestEveryWrongOrMissingLetterIsNoticed(t *testing.T) {
	_, text, _ := example(t)
	for i := range text {
		damaged := []string{text[:i], text[:i] + text[i+1:]}
		for _, letter := range "abcdefghijklmnopqrstuvwxyz0123456789" {
			if byte(letter) != text[i] {
				damaged = append(damaged, text[:i]+string(letter)+text[i+1:])
			}
		}
		for _, text := range damaged {
			if _, _, err := Parse(text); err == nil {
				t.Fatalf("accepted %s", text)
			}
		}
	}
}

// FuzzParse gives its input both as text and as a payload with a sound checksum.
func FuzzParse(f *testing.F) {
	_, text, _ := example(f)
	payload, _ := payloadOf(text)
	f.Add([]byte(text))
	f.Add(payload)
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, text := range []string{string(input), textOf(input)} {
			first, _, err := Parse(text)
			if err != nil {
				continue
			}
			text, _, _ = first.Encode()
			if second, _, err := Parse(text); err != nil || !reflect.DeepEqual(first, second) {
				t.Errorf("%+v came back as %+v, %v", first, second, err)
			}
		}
	})
}
