package node

import "context"

// HandlerInterceptor runs around a handler, as middleware does around an
// http.Handler. It may call next, with a context derived from ctx, or answer by
// itself. What it returns is the request's result, and is recorded like a handler's.
//
// It runs once for each start of the handler, so it sees neither a duplicate that
// is answered from the ledger nor a request that the node refuses.
type HandlerInterceptor func(ctx context.Context, req *Request, next Handler) ([]byte, error)
