package home

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/internal/kv"
	"github.com/wilco-p2p/wilco/protocol"
)

// volatileSendsVar is the environment variable that allows sends on a tmpfs.
const volatileSendsVar = "WILCO_VOLATILE_SENDS"

// CheckDurable refuses sends to a directory that is in memory. An outbox that is
// there already is still delivered.
func (d *Dir) CheckDurable() *protocol.Fault {
	if d.Path == "" || d.FS != nil {
		return nil
	}
	dir := d.Path
	if d.Has(OutboxDir) {
		dir = d.File(OutboxDir) // which may be a volume of its own
	}
	allowed, _ := strconv.ParseBool(strings.TrimSpace(os.Getenv(volatileSendsVar)))
	if allowed || !kv.InMemory(dir) || isTestDir(dir) {
		return nil
	}
	return protocol.Faultf(protocol.BadRequest, protocol.RanNo, "a send is kept on disk, and %s is in memory (tmpfs or ramfs), where a restart of the machine "+
		"or container would lose it; put the directory on a disk, use a call, or set %s=1 to accept that loss", dir, volatileSendsVar)
}

// isTestDir reports whether dir is a temporary directory of go test. Nobody
// expects one to last, and on many systems it is a tmpfs.
func isTestDir(dir string) bool {
	return testing.Testing() && slices.ContainsFunc([]string{os.Getenv("GOTMPDIR"), os.TempDir()}, func(tmp string) bool {
		rel, err := filepath.Rel(tmp, dir)
		return tmp != "" && err == nil && filepath.IsLocal(rel)
	})
}
