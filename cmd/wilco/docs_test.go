//go:build unix

package main

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

const repository = "../.."

var codeBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// filesEnding lists the repository's own files whose names end in suffix.
func filesEnding(t *testing.T, suffix string) (paths []string) {
	t.Helper()
	err := filepath.WalkDir(repository, func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || path == repository:
			return err
		case d.IsDir() && (d.Name()[0] == '.' || d.Name() == "node_modules" || d.Name() == "dist"):
			return fs.SkipDir
		case strings.HasSuffix(path, suffix):
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

// eachBlock visits the manual's code blocks in these languages.
func eachBlock(t *testing.T, languages []string, visit func(page, code string)) {
	t.Helper()
	pages, _ := filepath.Glob(repository + "/docs/*.md") // the pattern is valid
	visited := 0
	for _, page := range append(pages, repository+"/README.md") {
		for _, block := range codeBlock.FindAllStringSubmatch(readText(t, page), -1) {
			if slices.Contains(languages, block[1]) {
				visit(page, block[2])
				visited++
			}
		}
	}
	if visited == 0 {
		t.Errorf("the manual has no block in %q", languages)
	}
}

var (
	substitution = regexp.MustCompile(`\$\([^()]*\)`)
	commandLine  = regexp.MustCompile(`(?m)(?:^|\| |&& ) *(?:\$ )?(?:\w+=\S+ +)*(?:wilco|go run \./cmd/wilco) (.*)`)
	shellWord    = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"])+`)
	endOfCommand = regexp.MustCompile(`^\d?[#&|;<>]`)
)

// wilcoCommands returns the arguments of each wilco command in a shell script.
func wilcoCommands(script string) (commands [][]string) {
	script = substitution.ReplaceAllStringFunc(strings.ReplaceAll(script, "\\\n", " "), func(inner string) string {
		commands = append(commands, wilcoCommands(inner[2:len(inner)-1])...)
		return "OUTPUT"
	})
	for _, line := range commandLine.FindAllStringSubmatch(script, -1) {
		args := shellWord.FindAllString(line[1], -1)
		if end := slices.IndexFunc(args, endOfCommand.MatchString); end >= 0 {
			args = args[:end]
		}
		commands = append(commands, args)
	}
	return commands
}

func parseCommand(args []string) error {
	cmd, rest, err := (&app{stdout: io.Discard, stderr: io.Discard}).rootCommand().Find(args)
	if err != nil {
		return err
	}
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	return cmp.Or(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

func TestTheManualsCommandsParse(t *testing.T) {
	eachBlock(t, []string{"", "sh", "console"}, func(page, code string) {
		for _, args := range wilcoCommands(code) {
			if err := parseCommand(args); err != nil {
				t.Errorf("%s: wilco %s: %v", page, strings.Join(args, " "), err)
			}
		}
	})
	wrong := wilcoCommands("x=$(wilco cal a b)\n$ wilco call a\nA=1 wilco ping a \\\n --cuont 1 &\n")
	if len(wrong) != 3 || slices.ContainsFunc(wrong, func(args []string) bool { return parseCommand(args) == nil }) {
		t.Errorf("a wrong command, count or flag would go unseen: %q", wrong)
	}
}

func TestTheManualListsEveryCommand(t *testing.T) {
	page := readText(t, repository+"/docs/cli.md")
	for _, cmd := range (&app{stdout: io.Discard, stderr: io.Discard}).rootCommand().Commands() {
		if !regexp.MustCompile("(?m)^\\|[^|]*`" + cmd.CommandPath() + `\b`).MatchString(page) {
			t.Errorf("the table in docs/cli.md lacks %s", cmd.CommandPath())
		}
	}
}

// readmeLines returns the commands, without comments, of the README's first block that holds text.
func readmeLines(t *testing.T, text string, count int) []string {
	t.Helper()
	for _, block := range codeBlock.FindAllStringSubmatch(readText(t, repository+"/README.md"), -1) {
		code := regexp.MustCompile(`(?m) +(#.*|&)$`).ReplaceAllString(strings.TrimSpace(block[2]), "")
		if lines := strings.Split(code, "\n"); strings.Contains(code, text) && len(lines) == count {
			return lines
		}
	}
	t.Fatalf("the README has no block of %d lines with %q", count, text)
	return nil
}

// TestTheReadmesCommandsRun waits for serve's "ready", as a reader would.
func TestTheReadmesCommandsRun(t *testing.T) {
	sh := func(line string) string {
		line = strings.NewReplacer("127.0.0.1:4710", "$AT", "TICKET", "$TICKET", "'", "''").Replace(line)
		return "sh -c 'exec " + line + "'"
	}
	first, pairing := readmeLines(t, "wilco ping", 3), readmeLines(t, "wilco join", 2)
	scripts := map[string]string{
		"first": fmt.Sprintf(`spawn b %s
found AT b.out '(?s)listening on \w+@(\S+).*\nready'
exec %s
stdout direct
exec %s
stdout ^HELLO$
`, sh(first[0]), sh(first[1]), sh(first[2])),
		"pairing": fmt.Sprintf(`spawn b %s
found TICKET b.out '(?s)wilco join (\S+).*\nready'
exec %s
cp stdout joined
found PASTE joined '(wilco call .*)'
exec sh -c $PASTE
stdout ^HELLO$
`, sh(pairing[0]+" --home b --listen $AT"), sh(pairing[1]+" --home a")),
	}
	dir := t.TempDir()
	for name, script := range scripts {
		if err := os.WriteFile(filepath.Join(dir, name+".txtar"), []byte("env AT=127.0.0.1:0\n"+script), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	testscript.Run(t, scriptParams(dir))
}

func TestTheManualsGoIsTestedCode(t *testing.T) {
	flush := func(code string) string { return " " + strings.Join(strings.Fields(code), " ") + " " }
	var sources []string
	for _, path := range filesEnding(t, ".go") {
		if tests, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "*_test.go")); len(tests) > 0 {
			sources = append(sources, flush(readText(t, path)))
		}
	}
	tested := strings.Join(sources, "\n")
	eachBlock(t, []string{"go"}, func(page, code string) {
		if !strings.Contains(tested, flush(code)) {
			t.Errorf("%s: no test or tested package holds this code:\n%s", page, code)
		}
	})
}

var (
	link        = regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)\s]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksResolve(t *testing.T) {
	prose := func(page string) string { return codeBlock.ReplaceAllString(readText(t, page), "") }
	for _, page := range filesEnding(t, ".md") {
		for _, l := range link.FindAllStringSubmatch(prose(page), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(l[1], filepath.Base(page)))
			isAnchor := func(h []string) bool {
				return l[2] == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if l[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(prose(target), -1), isAnchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, l[2])
			}
		}
	}
}
