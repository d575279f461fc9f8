// Package safe keeps other people's text from acting on a terminal or a log.
package safe

import (
	"strconv"
	"strings"
	"unicode"
)

// Text returns s on one line, with what cannot be printed written as Go escapes.
func Text(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}
