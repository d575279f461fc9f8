// Package web carries HTTP over calls. A [Service] makes a local HTTP service an
// operation, and a [Forwarder] makes such an operation an HTTP server again,
// somewhere else. A [Transport] lets an http.Client reach it with no port between.
// spec/http.md says what passes between them.
package web
