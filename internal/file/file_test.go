package file_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/wilco-p2p/wilco/internal/file"
)

func TestReadTextFollowsTheByteOrderMark(t *testing.T) {
	path := filepath.Join(t.TempDir(), "text")
	for _, saved := range []string{"aé", "\uFEFFaé", "\xff\xfea\x00\xe9\x00", "\xfe\xff\x00a\x00\xe9"} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if text, err := file.ReadText(path, 3); err != nil || string(text) != "aé" {
			t.Errorf("%q: got %q, %v", saved, text, err)
		}
		if _, err := file.ReadText(path, 2); err == nil {
			t.Errorf("%q: three bytes passed a limit of two", saved)
		}
	}
}
