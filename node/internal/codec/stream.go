package codec

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
)

// Encode makes a chunk of each value. It ends at the first error.
func Encode[T any](c Codec, values iter.Seq2[T, error]) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for value, err := range values {
			var chunk []byte
			if err == nil {
				chunk, err = c.Marshal(value)
			}
			if !yield(append(chunk, c.separator...), err) || err != nil {
				return
			}
		}
	}
}

// Decode yields the values in chunks, wherever their boundaries fall, and then their
// error if they have one. invalid makes the error for a reply that is no such values,
// or has one that is longer than limit.
func Decode[T any](c Codec, chunks iter.Seq2[[]byte, error], limit int, invalid func(error) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		next, stop := iter.Pull2(chunks)
		defer stop()
		r := &chunkReader{next: next, limit: limit}
		for d := c.newDecoder(r); ; r.read = 0 {
			var value, none T
			switch err := d.Decode(&value); {
			case err == nil:
				if !yield(value, nil) {
					return
				}
				continue
			case r.failure != nil:
				yield(none, r.failure)
			case !errors.Is(err, io.EOF):
				yield(none, invalid(c.unexpected(err)))
			}
			return
		}
	}
}

// chunkReader joins chunks. It gives a value's decoder at most limit bytes.
type chunkReader struct {
	next        func() ([]byte, error, bool)
	rest        []byte
	read, limit int
	failure     error
}

func (r *chunkReader) Read(p []byte) (int, error) {
	if r.read > r.limit {
		return 0, fmt.Errorf("a value is longer than the limit of %d bytes", r.limit)
	}
	for len(r.rest) == 0 {
		chunk, err, ok := r.next()
		if !ok || err != nil {
			r.failure = cmp.Or(r.failure, err)
			return 0, cmp.Or(r.failure, io.EOF)
		}
		r.rest = chunk
	}
	n := copy(p, r.rest)
	r.rest, r.read = r.rest[n:], r.read+n
	return n, nil
}
