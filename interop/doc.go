// Package interop tests implementations of Wilco against one another. README.md
// describes the conformance runner, and the contract by which both drive them.
package interop
