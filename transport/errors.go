package transport

import (
	"errors"
	"fmt"

	"github.com/wilco-p2p/wilco/protocol"
)

// ErrNoAddress says that neither the caller nor the address book knows where a
// peer is.
var ErrNoAddress = errors.New("no address is known")

// ErrCannotListen is Start's error for an address that it cannot bind.
var ErrCannotListen = errors.New("cannot listen")

// codedError matches a protocol.Code under errors.Is. It is not a
// protocol.Fault, because a link cannot know whether any handler ran.
type codedError struct {
	code protocol.Code
	err  error
}

func errorf(code protocol.Code, format string, args ...any) error {
	return &codedError{code, fmt.Errorf(format, args...)}
}

func (e *codedError) Error() string   { return e.err.Error() }
func (e *codedError) Unwrap() []error { return []error{e.code, e.err} }

func errHostClosed() error { return errorf(protocol.Unreachable, "this node has closed its links") }

// lost is the error of a link whose connection has failed.
func lost(err error) error { return errorf(protocol.Unreachable, "the connection was lost: %v", err) }

// violationOf returns the code of err, if err is a violation of rule F4.
func violationOf(err error) (protocol.Code, bool) {
	for _, code := range []protocol.Code{protocol.Violation, protocol.TooLarge} {
		if errors.Is(err, code) {
			return code, true
		}
	}
	return "", false
}

// linkError turns any reason for closing a link into what Link.Err promises.
func linkError(err error) error {
	code, broken := violationOf(err)
	fault, isFault := errors.AsType[*protocol.Fault](err)
	switch {
	case err == nil:
		return errorf(protocol.Unreachable, "this node closed the link")
	case broken && isFault:
		return errorf(code, "%s", fault.Message)
	case broken, errors.Is(err, protocol.Unreachable):
		return err
	}
	return &codedError{protocol.Unreachable, err}
}

// dialError says why each address of a peer failed. It matches protocol.Unreachable,
// and errNoAnswer if any address was silent.
type dialError struct {
	text   string
	silent bool
}

func (e *dialError) Error() string { return e.text }

func (e *dialError) Unwrap() []error {
	if e.silent {
		return []error{protocol.Unreachable, errNoAnswer}
	}
	return []error{protocol.Unreachable}
}
