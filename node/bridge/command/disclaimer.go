package command

import (
	"bytes"
	"crypto/rand"
	"io"
)

// disclaimer passes on a command's stdout, unless that is only the token with
// which the command says that it did nothing.
//
// An exit status alone proves nothing, because a script passes on that of its
// last tool. The token is new for each run, so no caller and no peer further down
// can supply it, and it has to be the whole output, so a tool that prints its
// environment says nothing by that.
type disclaimer struct {
	out   io.Writer
	token string
	// held is the output so far, for as long as it is only the token.
	held    []byte
	passing bool
}

func newDisclaimer(out io.Writer) *disclaimer {
	return &disclaimer{out: out, token: "wilco-did-nothing-" + rand.Text()}
}

// Write expects the token in one piece, as a pipe delivers any short write, so
// that it never delays other output. The line's end may follow separately.
func (d *disclaimer) Write(p []byte) (int, error) {
	if d.passing {
		return d.out.Write(p)
	}
	const maxSpace = 16
	output := append(d.held, p...) //nolint:gocritic // held is replaced on both paths
	if len(output) <= len(d.token)+maxSpace && string(bytes.Trim(output, " \t\r\n\"\ufeff")) == d.token {
		d.held = output
		return len(p), nil
	}
	d.held, d.passing = nil, true
	if _, err := d.out.Write(output); err != nil {
		return 0, err
	}
	return len(p), nil
}

// made reports whether the output was the token.
func (d *disclaimer) made() bool { return d.held != nil }
