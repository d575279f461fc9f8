package node

import (
	"context"
	"fmt"
	"reflect"

	"github.com/wilco-p2p/wilco/protocol"
)

// Speaks declares that h speaks the named protocol, such as "mcp". Any other handler
// refuses a call that expects one, without running. Speaks has to be the outermost
// wrapper of the handler that is given to Handle. Interceptors do not hide it.
func Speaks(name string, h Handler) Handler { return speaker{name, h}.handle }

type speaker struct {
	protocol string
	handler  Handler
}

func (s speaker) handle(ctx context.Context, req *Request) ([]byte, error) {
	if expected := req.Meta[protocol.MetaProtocol]; expected != "" && expected != s.protocol {
		return nil, BadRequest(fmt.Errorf("the operation speaks %q, and not %.40q", s.protocol, expected))
	}
	return s.handler(ctx, req)
}

// speaks reports whether h came from Speaks. A function carries no mark, but all
// the values of one method share their code.
func speaks(h Handler) bool {
	return reflect.ValueOf(h).Pointer() == reflect.ValueOf(speaker{}.handle).Pointer()
}
