package main

import (
	"cmp"
	"fmt"
	"html"
	"os"
	"slices"
	"strings"
)

// target is a bound on a figure. The zero target is none.
type target struct {
	bound  float64
	sign   int // 1 for at least, -1 for at most
	phrase string
}

func atLeast(bound float64) target { return target{bound, 1, "≥"} }
func atMost(bound float64) target  { return target{bound, -1, "≤"} }

// figure is one line of the summary.
type figure struct {
	work, what string
	value      float64
	unit       string
	target
}

// times is the unit of a ratio of rates, which the chart draws.
const times = "x"

func (f figure) met() bool { return cmp.Compare(f.value, f.bound) != -f.sign }

// report gathers the figures of a run.
type report struct{ figures []figure }

// note records a figure. unit follows the number as written, so it may begin with a space.
func (r *report) note(work, what string, value float64, unit string, t target) {
	f := figure{work, what, value, unit, t}
	r.figures = append(r.figures, f)
	fmt.Println(f.row())
}

func (f figure) row() string {
	goal, verdict := "", ""
	if f.sign != 0 {
		goal, verdict = fmt.Sprintf("%s %s%s", f.phrase, number(f.bound), f.unit), "met"
		if !f.met() {
			verdict = "**missed**"
		}
	}
	return fmt.Sprintf("| %s | %s | %s%s | %s | %s |", f.work, f.what, number(f.value), f.unit, goal, verdict)
}

// number writes three significant digits, and never an exponent.
func number(v float64) string {
	if v >= 1000 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.3g", v)
}

func (r *report) summarize() {
	fmt.Print("\n## Summary\n\n| Work | Figure | Measured | Target | |\n|---|---|---|---|---|\n")
	for _, f := range r.figures {
		fmt.Println(f.row())
	}
}

// draw charts each ratio of rates as a bar, with a tick at its target.
func (r *report) draw(path string) error {
	const left, unit, pitch, most = 380, 60, 24, 7.0
	bars := slices.DeleteFunc(slices.Clone(r.figures), func(f figure) bool { return f.unit != times || f.sign <= 0 })
	height := (len(bars) + 2) * pitch
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="860" height="%d" font-family="sans-serif" font-size="13">`+"\n", height)
	fmt.Fprintf(&svg, `<rect width="100%%" height="100%%" fill="#fff"/><text x="%d" y="17" fill="#555">Wilco's rate as a multiple of the other's; the tick is the target</text>`+"\n", left)
	for i, f := range bars {
		y, width := (i+1)*pitch+4, min(f.value, most)*unit
		colour := map[bool]string{true: "#2a7ab0", false: "#d08a2c"}[f.met()]
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+13, html.EscapeString(f.work+": "+f.what))
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="17" fill="%s"/>`, left, y, width, colour)
		fmt.Fprintf(&svg, `<rect x="%.0f" y="%d" width="2" height="21"/>`, left+f.bound*unit-1, y-2)
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d">%.2fx</text>`+"\n", left+max(width, f.bound*unit)+6, y+13, f.value)
	}
	return os.WriteFile(path, []byte(svg.String()+"</svg>\n"), 0o644)
}

// quantile sorts values, and returns the one of which q are below.
func quantile[T cmp.Ordered](values []T, q float64) T {
	if len(values) == 0 {
		var zero T
		return zero
	}
	slices.Sort(values)
	return values[min(int(q*float64(len(values))), len(values)-1)]
}
