//go:build pin

// Package pin holds genproto at a version from after its split into several
// modules. Pebble's errors package asks for one from before, which makes the
// trace exporter's imports ambiguous in any module that uses this one.
package pin

import _ "google.golang.org/genproto/protobuf/field_mask"
