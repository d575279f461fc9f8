package timespan_test

import (
	"testing"
	"time"

	"github.com/wilco-p2p/wilco/internal/timespan"
)

func FuzzParse(f *testing.F) {
	for text, want := range map[string]time.Duration{
		"1.5": 1500 * time.Millisecond, "1H30M": 90 * time.Minute, "1.8 s": 1800 * time.Millisecond, "1 h 30 m": 90 * time.Minute,
		"0": 0, "-1s": 0, "inf": 0, "1 5s": 0,
	} {
		if got, _ := timespan.Parse(" " + text + "\r"); got != want {
			f.Errorf("%q is %v, not %v", text, got, want)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := timespan.Parse(text)
		if err != nil {
			return
		}
		if again, err := timespan.Parse(d.String()); d <= 0 || again != d {
			t.Errorf("%q became %v, and then %v, %v", text, d, again, err)
		}
	})
}
