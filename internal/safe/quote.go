package safe

import "strings"

const quoting = ", with the body: "

// Quote is the end of an error's message that shows its caller a body.
func Quote(body []byte) string { return quoting + string(body) }

// Unquoted is message without what Quote added, on this node or another.
func Unquoted(message string) string {
	message, _, _ = strings.Cut(message, quoting)
	return message
}
