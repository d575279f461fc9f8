// Package spec holds the specification's files, for the programs that test against them.
package spec

import "embed"

// Files is this directory.
//
//go:embed *.md *.cddl vectors
var Files embed.FS
