// Package web carries HTTP over calls. A [Service] makes a local HTTP service an
// operation, and a [Forwarder] makes such an operation an HTTP server again,
// somewhere else. spec/http.md says what passes between them.
package web
