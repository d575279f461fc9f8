package transport

import (
	"crypto/ed25519"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(text), 0o400))
	return path
}

func TestCreatorsAtOnceAgreeOnOnePrivateKeyFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "key")
	_, err := LoadIdentity(path)
	wantError(t, err, fs.ErrNotExist)
	ids := make([]PeerID, 16)
	var creators sync.WaitGroup
	for i := range ids {
		creators.Go(func() { ids[i] = must(LoadOrCreateIdentity(path)).ID() })
	}
	creators.Wait()
	for _, id := range ids {
		if stored := must(LoadIdentity(path)).ID(); id != stored {
			t.Errorf("got %s, but %s is stored", id, stored)
		}
	}
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("mode %v", mode)
	}
	if files := must(os.ReadDir(filepath.Dir(path))); len(files) != 1 {
		t.Errorf("left %v", files)
	}
}

func TestKeyFileSurvivesAnEditor(t *testing.T) {
	identity := must(NewIdentity())
	text := "\uFEFF\r\n" + strings.ReplaceAll(string(identity.marshal()), "\n", " \r\n\r\n\t")
	if got := must(LoadOrCreateIdentity(fileWith(t, text))); got.ID() != identity.ID() {
		t.Errorf("got %v, want %v", got, identity)
	}
}

func TestUnreadableKeyFileIsNamedAndKept(t *testing.T) {
	identity := must(NewIdentity())
	good := string(identity.marshal())
	for text, want := range map[string]string{
		"":                 "does not begin",
		good[:len(good)-9]: "damaged",
		good[:40]:          "damaged",
		strings.Replace(good, "key 1", "key 2", 1):          "newer",
		strings.Replace(good, identity.String(), someID, 1): "does not belong",
		good + strings.Repeat(" ", maxKeyFile):              "limit",
	} {
		path := fileWith(t, text)
		_, err := LoadOrCreateIdentity(path)
		wantError(t, err, nil, path, want)
		if string(must(os.ReadFile(path))) != text {
			t.Errorf("%q was replaced", text)
		}
	}
}

func FuzzKeyFile(f *testing.F) {
	f.Add(string(must(identityFromSeed(make([]byte, 32))).marshal()))
	f.Fuzz(func(t *testing.T, text string) {
		if identity, err := parseIdentity(text); err == nil && !strings.Contains(text, identity.String()) {
			t.Errorf("%q gave %v", text, identity)
		}
	})
}

func TestIdentityOfAKeyInMemory(t *testing.T) {
	want := must(NewIdentity())
	key := ed25519.PrivateKey(must(want.key.Raw()))
	if got := must(IdentityOf(key)); got.ID() != want.ID() {
		t.Errorf("got %v, want %v", got, want)
	}
	_, err := IdentityOf(key[:5])
	wantError(t, err, nil, "64 bytes, not 5")
}
