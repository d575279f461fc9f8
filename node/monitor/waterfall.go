package monitor

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/wilco-p2p/wilco/internal/safe"
)

// barWidth is the whole trace's time, in columns.
const barWidth = 28

// String draws the trace as a waterfall, in lines that are safe for a terminal.
func (t Trace) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "trace %v, %s, took %s\n\n", t.ID, t.Start.Local().Format(time.DateTime), Round(t.Took))
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "HOP\t─ wire  ░ queue  █ run\tTOTAL\tWIRE\tQUEUE\tRUN\tRESULT")
	for _, h := range t.Hops {
		fmt.Fprintf(table, "%s%s\t%s\t%s\t%s\t%s\t%s\t%s\n", strings.Repeat("  ", min(h.Depth, maxVia)), t.title(&h), h.bar(t.Took),
			Round(h.Took), Round(max(h.Took-h.Queued-h.Worked, 0)), Round(h.Queued), Round(h.Worked), safe.Text(h.outcome()))
	}
	_ = table.Flush() // a Builder does not fail
	if notes := t.notes(); len(notes) > 0 {
		fmt.Fprintf(&b, "\n%s\n", strings.Join(notes, "\n"))
	}
	return b.String()
}

func (t *Trace) title(h *Hop) string {
	return safe.Text(fmt.Sprintf("%s → %s %s", t.Names.Of(h.From), cmp.Or(t.Names.Of(h.To), "nobody"), h.Op))
}

func (t *Trace) notes() (notes []string) {
	for _, h := range t.Hops {
		if h.Began {
			note := fmt.Sprintf("The failure began at %s: %s (request %v, ran: %s)", t.title(&h), h.Code, h.Request, h.Ran)
			if notes = append(notes, safe.Text(note)); h.Message != "" {
				notes = append(notes, "  "+safe.Text(h.Message))
			}
		}
	}
	for _, g := range t.Gaps {
		notes = append(notes, safe.Text(fmt.Sprintf("%s %s, so any calls that it made may be missing.", t.Names.Of(g.Peer), g.why())))
	}
	if t.Cut {
		notes = append(notes, "The trace is larger than can be gathered, so some hops are missing.")
	}
	return notes
}

func (h *Hop) bar(whole Millis) string {
	cells := []rune(strings.Repeat(" ", barWidth))
	column := func(at Millis) int { return int(min(max(at/max(whole, 0.001), 0), 1)*barWidth + 0.5) }
	fill := func(r rune, from, length Millis, least int) {
		first := min(column(from), barWidth-1)
		for i := first; i < max(column(from+length), first+least); i++ {
			cells[i] = r
		}
	}
	fill('─', h.Start, h.Took, 1)
	fill('░', h.Arrived, h.Queued, 0)
	if h.Worked > 0 {
		fill('█', h.Arrived+h.Queued, h.Worked, 1)
	}
	return string(cells)
}

func (h *Hop) outcome() string {
	text := cmp.Or(string(h.Code), "ok")
	if h.Replayed {
		text += ", replayed"
	}
	if h.Attempts > 1 {
		text += fmt.Sprintf(", %d attempts", h.Attempts)
	}
	if h.Fallback != "" {
		text += ", " + h.Fallback + " reply used"
	}
	if h.Began {
		text += "  ◀ began here"
	}
	return text
}

// Round writes a measured time to three figures, and none as a dash.
func Round(m Millis) string {
	figures := func(v Millis, unit string) string { return strconv.FormatFloat(float64(v), 'g', 3, 64) + unit }
	switch {
	case m < 0.001:
		return "-"
	case m < 0.9995:
		return figures(m*1000, "µs")
	case m < 999.5:
		return figures(m, "ms")
	case m < 60_000:
		return figures(m/1000, "s")
	}
	return m.Duration().Round(time.Second).String()
}
