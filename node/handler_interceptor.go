package node

import (
	"context"
	"slices"
)

// HandlerInterceptor runs around a handler, as middleware does around an
// http.Handler. It may call next, with a context derived from ctx, or answer by
// itself. What it returns is the request's result, and is recorded like a handler's.
//
// It runs once for each start of the handler, so it sees neither a duplicate that
// is answered from the ledger nor a request that the node refuses.
type HandlerInterceptor func(ctx context.Context, req *Request, next Handler) ([]byte, error)

// intercept wraps h in interceptors, with the first outermost.
func intercept(h Handler, interceptors []HandlerInterceptor) Handler {
	for _, interceptor := range slices.Backward(interceptors) {
		next := h
		h = func(ctx context.Context, req *Request) ([]byte, error) { return interceptor(ctx, req, next) }
	}
	return h
}
