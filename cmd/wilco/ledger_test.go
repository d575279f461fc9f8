//go:build unix && all

package main

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/wilco-p2p/wilco/dedup/postgres/pgtest"
)

func TestPostgresLedger(t *testing.T) {
	db := pgtest.New(t)
	params := scriptParams(filepath.Join("testdata", "postgres"))
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("WILCO_LEDGER", db.URL())
		env.Setenv("PASSWORD", db.Password)
		return setup(env)
	}
	testscript.Run(t, params)
}
