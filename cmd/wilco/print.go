package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/wilco-p2p/wilco/internal/safe"
)

// printf writes a line to stdout, and notef one to stderr. Both escape what
// could act on a terminal, so a peer's text may be among the arguments.
func (a *app) printf(format string, args ...any) { writeLine(a.stdout, format, args...) }
func (a *app) notef(format string, args ...any)  { writeLine(a.stderr, format, args...) }

func writeLine(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, safe.Text(fmt.Sprintf(format, args...)))
}

// printJSON writes v to stdout on one line.
func (a *app) printJSON(v any) error {
	text, err := json.Marshal(v)
	if err == nil {
		_, err = fmt.Fprintln(a.stdout, safe.JSON(text))
	}
	return err
}

// printResult writes v as JSON, or else one line of text.
func (a *app) printResult(asJSON bool, v any, format string, args ...any) error {
	if asJSON {
		return a.printJSON(v)
	}
	a.printf(format, args...)
	return nil
}

// commandLine is a wilco command for this node, as one would type it.
func (a *app) commandLine(command string, args ...string) string {
	if a.configFlag.set && a.configFile != env("WILCO_CONFIG") {
		args = slices.Concat([]string{"--config", a.configFile}, args)
	}
	if a.keyFileFlag.set && a.keyFile != env("WILCO_KEY_FILE") {
		args = slices.Concat([]string{"--key-file", a.keyFile}, args)
	}
	if a.homeFlag != "" {
		args = slices.Concat([]string{"--home", a.homeFlag}, args)
	}
	line := "wilco " + command
	for _, arg := range args {
		line += " " + shellQuote(arg)
	}
	return line
}

func shellQuote(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@%+=:,./_-"
	if word != "" && strings.Trim(word, plain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// printTable writes rows in columns, escaping each cell.
func (a *app) printTable(rows [][]any) error {
	w := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			if i > 0 {
				fmt.Fprint(w, "\t")
			}
			fmt.Fprint(w, safe.Text(fmt.Sprint(cell)))
		}
		fmt.Fprintln(w)
	}
	return w.Flush()
}

func yesNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

// jsonLines escapes what slog's JSON handler lets through. Each write is one record.
type jsonLines struct{ io.Writer }

func (j jsonLines) Write(record []byte) (int, error) {
	_, err := fmt.Fprintln(j.Writer, safe.JSON(bytes.TrimSpace(record)))
	return len(record), err
}

func pathText(relayed bool) string {
	if relayed {
		return "relayed"
	}
	return "direct"
}
