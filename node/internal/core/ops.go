package core

import (
	"strings"

	"github.com/wilco-p2p/wilco/protocol"
)

// The operations that are the project's own.
const (
	OpInspect = protocol.ReservedPrefix + "inspect"
	OpEcho    = protocol.ReservedPrefix + "echo"
	OpJoin    = protocol.ReservedPrefix + "join"
)

// Reserved reports whether op is the project's, and not the program's.
func Reserved(op string) bool { return strings.HasPrefix(op, protocol.ReservedPrefix) }

// MaxOps is how many operations a node may have. It keeps HELLO within its header limit.
const MaxOps = 400
