// Testee is the Go node under the contract of interop/README.md.
package main

import "github.com/wilco-p2p/wilco/interop/internal/gotestee"

func main() { gotestee.Main() }
