// Package bubble enters a testing/synctest bubble.
package bubble

import (
	"testing"
	"testing/synctest"
)

// Run is synctest.Test.
func Run(t *testing.T, test func(*testing.T)) {
	t.Helper()
	synctest.Test(t, test)
}
