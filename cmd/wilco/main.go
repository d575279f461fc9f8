// Wilco lets agents call each other directly, with request IDs, deadlines,
// liveness and deduplication. Run "wilco help" for its commands.
package main

import (
	"context"
	"os"
)

func main() {
	// quic-go would print this by itself, at each start on most Linux systems.
	_ = os.Setenv("QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING", "true") // the name is valid
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(a.run(untilSignal(context.Background()), os.Args[1:]))
}
