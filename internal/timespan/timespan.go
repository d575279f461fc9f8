// Package timespan reads a length of time as people write it in a flag, a file or a header.
package timespan

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// spacedUnit allows no space within a number, where it could hide a mistake.
var spacedUnit = regexp.MustCompile(` *(\pL+) *`)

// Parse reads a positive length of time, such as 250ms, 1.8 s or 1h30m. A bare number
// is seconds.
func Parse(text string) (time.Duration, error) {
	clean := spacedUnit.ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "$1")
	if _, err := strconv.ParseFloat(clean, 64); err == nil {
		clean += "s"
	}
	d, err := time.ParseDuration(clean)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a positive length of time, such as 500ms, 30s or 2h", text)
	}
	return d, nil
}
