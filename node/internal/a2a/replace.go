package a2a

import (
	"bytes"

	"golang.org/x/text/transform"
)

// replacer replaces old with new in a stream. It holds back only what may be
// the start of old, which the end of a server-sent event never is.
type replacer struct {
	old, new []byte
	// owed is what did not fit in the last output.
	owed []byte
}

func (r *replacer) Reset() { r.owed = nil }

func (r *replacer) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for {
		n := copy(dst[written:], r.owed)
		written, r.owed = written+n, r.owed[n:]
		switch rest := src[read:]; {
		case len(r.owed) == 0 && len(rest) == 0:
			return written, read, nil
		case written == len(dst):
			return written, read, transform.ErrShortDst
		case bytes.HasPrefix(rest, r.old):
			r.owed, read = r.new, read+len(r.old)
		case !atEOF && bytes.HasPrefix(r.old, rest):
			return written, read, transform.ErrShortSrc
		default:
			dst[written] = rest[0]
			written, read = written+1, read+1
		}
	}
}
