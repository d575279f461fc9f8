// Wilco lets agents call each other directly, with request IDs, deadlines,
// liveness and deduplication. Run "wilco help" for its commands.
package main

import (
	"context"
	"os"
)

func main() {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(a.run(untilSignal(context.Background()), os.Args[1:]))
}
