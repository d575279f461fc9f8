// Package timespan reads a length of time as people write it in a flag, a file or a header.
package timespan

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Parse reads a positive length of time, such as 250ms or 1h30m. A bare number
// is seconds.
func Parse(text string) (time.Duration, error) {
	clean := strings.ToLower(strings.TrimSpace(text))
	if _, err := strconv.ParseFloat(clean, 64); err == nil {
		clean += "s"
	}
	d, err := time.ParseDuration(clean)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a positive length of time, such as 500ms, 30s or 2h", text)
	}
	return d, nil
}
