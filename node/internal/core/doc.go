// Package core is what the parts of a node have in common: its errors, events and
// statuses, the [Runtime] that they all live in, the [Pools] that calls and runs
// share, and the [Parent] through which a run meets the calls that it makes.
// Package node gives the types that programs see their public names.
//
// Each mutex here guards one value, and no other lock is taken while it is held.
package core
