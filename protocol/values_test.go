package protocol

import (
	"errors"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestCodesAreThoseOfTheSpec(t *testing.T) {
	cddl, err := os.ReadFile("../spec/wilco.cddl")
	if err != nil {
		t.Fatal(err)
	}
	var want []Code
	rule := regexp.MustCompile(`(?s)\ncode = .*?\n\n`).Find(cddl)
	for _, m := range regexp.MustCompile(`"(\w+)"`).FindAllSubmatch(rule, -1) {
		want = append(want, Code(m[1]))
	}
	if slices.Sort(want); !slices.Equal(slices.Sorted(slices.Values(Codes())), want) {
		t.Errorf("got %q, want %q", Codes(), want)
	}

	spec, err := os.ReadFile("../spec/wilco.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, code := range Codes() {
		retry := regexp.MustCompile("(?m)^\\| `" + string(code) + "` \\|[^|]*\\|[^|]*\\| yes \\|").Match(spec)
		if code.Retryable() != retry {
			t.Errorf("%s: Retryable is %v, and the spec says %v", code, code.Retryable(), retry)
		}
	}
}

func TestTimeRemainingRoundsUpAndIsCapped(t *testing.T) {
	for d, want := range map[time.Duration]time.Duration{
		-time.Second: 0, 0: 0, 1: time.Millisecond, time.Second: time.Second, math.MaxInt64: MaxTimeout,
	} {
		if got := ToMillis(d).Duration(); got != want {
			t.Errorf("%v came back as %v, want %v", d, got, want)
		}
	}
	if ms, us := Millis(math.MaxUint64).Duration(), Micros(math.MaxUint64).Duration(); ms != MaxTimeout || us != MaxTimeout {
		t.Errorf("the longest durations are %v and %v, want %v", ms, us, MaxTimeout)
	}
}

func TestParseIDTakesWhatPeoplePaste(t *testing.T) {
	id := NewID()
	if got, err := ParseID(" " + strings.ToUpper(id.String()) + "\r\n"); got != id || err != nil {
		t.Errorf("got %v, %v; want %v", got, err, id)
	}
	for _, text := range []string{"", id.String()[2:], id.String() + "00", strings.Repeat("g", 32)} {
		if _, err := ParseID(text); err == nil {
			t.Errorf("%q passed as an ID", text)
		}
	}
}

func TestOperationNames(t *testing.T) {
	for name, valid := range map[string]bool{
		"a": true, "Az09._-/:": true, strings.Repeat("a", maxOpName): true,
		"": false, "a b": false, "é": false, "a\n": false, strings.Repeat("a", maxOpName+1): false,
	} {
		if err := CheckOp(name); (err == nil) != valid {
			t.Errorf("CheckOp(%q) = %v", name, err)
		}
	}
}

func TestClipLeavesValidTextWithinTheLimit(t *testing.T) {
	for _, text := range []string{"\xff", strings.Repeat("é", maxMessage), "a" + strings.Repeat("✓", maxMessage)} {
		if got := Clip(text); got == "" || len(got) > maxMessage || !utf8.ValidString(got) {
			t.Errorf("%.9q… became %d bytes, valid: %v", text, len(got), utf8.ValidString(got))
		}
	}
}

func TestUnfitMetadataIsRefused(t *testing.T) {
	for _, m := range []Meta{{"k": "\xff"}, {"\xff": "v"}, {"k": strings.Repeat("v", maxMeta)}} {
		if m.Check() == nil {
			t.Errorf("%.9q passed", m)
		}
	}
}

func TestAgreeRefusesOtherVersionsAndRequiredFeatures(t *testing.T) {
	if err := (&Hello{Version: Version, Features: []string{"new"}}).Agree(); err != nil {
		t.Error(err)
	}
	for _, h := range []Hello{{Version: 2}, {Version: Version, Requires: []string{"new"}}} {
		if err := h.Agree(); !errors.Is(err, Violation) {
			t.Errorf("%+v: got %v", h, err)
		}
	}
}
