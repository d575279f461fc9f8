package conform

import (
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

//go:embed cases/*.txt
var caseFiles embed.FS

// Case is one transcript. cases/README.md describes the language.
type Case struct {
	Rules []string
	Name  string
	// Full means that the case is beyond the caller-only profile.
	Full bool

	timed    bool // a slow machine can change its outcome
	settings args
	steps    []step
}

func (c *Case) String() string { return strings.Join(c.Rules, " ") + ": " + c.Name }

// A step is one line: "a expect RESULT attempt=2".
type step struct {
	where, text         string
	subject, verb, name string
	args                args
}

// Cases returns every case.
func Cases() ([]*Case, error) {
	text, err := vectorCases()
	if err != nil {
		return nil, err
	}
	fromVectors, err := parse("vectors", text)
	if err != nil {
		return nil, err
	}
	var all []*Case
	names, _ := fs.Glob(caseFiles, "cases/*.txt") // The pattern is valid.
	for _, name := range names {
		text, err := caseFiles.ReadFile(name)
		if err != nil {
			return nil, err
		}
		cases, err := parse(name, string(text))
		if err != nil {
			return nil, err
		}
		all = append(all, cases...)
	}
	return append(all, fromVectors...), nil
}

func parse(file, text string) (cases []*Case, err error) {
	for i, line := range strings.Split(text, "\n") {
		where := fmt.Sprintf("%s:%d", file, i+1)
		line = strings.TrimSpace(line)
		title, isTitle := strings.CutPrefix(line, "case ")
		switch {
		case line == "" || line[0] == '#':
		case isTitle:
			rules, name, _ := strings.Cut(title, ": ")
			cases = append(cases, &Case{Rules: strings.Fields(rules), Name: name})
		case len(cases) == 0:
			return nil, fmt.Errorf("%s: a step outside any case", where)
		default:
			if err := cases[len(cases)-1].add(where, line); err != nil {
				return nil, fmt.Errorf("%s: %w", where, err)
			}
		}
	}
	return cases, nil
}

func (c *Case) add(where, line string) error {
	words, args := splitArgs(line)
	switch {
	case line == "full":
		c.Full = true
	case line == "timed":
		c.timed = true
	case len(words) == 1 && words[0] == "with":
		c.settings = args
	case len(words) > 2 && words[0] == "repeat":
		return c.repeat(where, words[1], strings.SplitN(line, " ", 3)[2])
	case len(words) == 2 || len(words) == 3:
		words = append(words, "")
		c.steps = append(c.steps, step{where, line, words[0], words[1], words[2], args})
		c.Full = c.Full || slices.Contains([]string{"dial", "handshake", "refused"}, words[1])
	default:
		return fmt.Errorf("%q is not a step", line)
	}
	return nil
}

func (c *Case) repeat(where, count, line string) error {
	n, err := strconv.Atoi(count)
	for i := 0; i < n && err == nil; i++ {
		err = c.add(where, strings.ReplaceAll(line, "%", strconv.Itoa(i)))
	}
	return err
}

// An arg sets a field or says what it must be: "attempt>1".
type arg struct{ field, op, value string }

type args []arg

var argPattern = regexp.MustCompile(`^([a-z_.]+)(=|!=|<|>|~)(.*)$`)

func splitArgs(line string) (words []string, list args) {
	for word := range strings.FieldsSeq(line) {
		if m := argPattern.FindStringSubmatch(word); m != nil {
			list = append(list, arg{m[1], m[2], m[3]})
		} else {
			words = append(words, word)
		}
	}
	return words, list
}

// take removes the args for a field, and returns the value of the last.
func (a *args) take(field string) (value string) {
	var rest args
	for _, x := range *a {
		if x.field == field {
			value = x.value
		} else {
			rest = append(rest, x)
		}
	}
	*a = rest
	return value
}

// or adds defaults, written as in a step, for the fields that a lacks.
func (a args) or(format string, values ...any) args {
	_, defaults := splitArgs(fmt.Sprintf(format, values...))
	defaults = slices.DeleteFunc(defaults, func(d arg) bool {
		return slices.ContainsFunc(a, func(x arg) bool { return x.field == d.field })
	})
	return append(defaults, a...)
}
