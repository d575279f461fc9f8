// Package policy holds the rules that keep one slow agent from stalling the
// rest. Each is a small piece that knows nothing of the network; package node
// applies them, and its Config sets them.
package policy
