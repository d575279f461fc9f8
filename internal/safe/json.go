package safe

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// JSON returns compact JSON text with the same value, in which what cannot be
// printed is escaped. encoding/json lets DEL, the C1 controls and the
// bidirectional overrides through.
func JSON(text []byte) string {
	var b strings.Builder
	for _, r := range string(text) {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
