package conform

import (
	"regexp"
	"strings"
	"testing"

	"github.com/wilco-p2p/wilco/spec"
)

// untested says why a rule with a MUST has no case.
var untested = map[string]string{
	"Q6":  "the runner issues no session ticket, so there is nothing to resume or to send early",
	"C11": "a testee's call goes to one peer, and is neither hedged nor replaced",
	"H7":  "a testee shares its ledger with nobody",
	"R18": "a testee's ledger is in memory, and a crash takes it along; that is R2",
}

func mustCases(t *testing.T) []*Case {
	t.Helper()
	cases, err := Cases()
	if err != nil {
		t.Fatal(err)
	}
	return cases
}

// rules returns the text of each rule in the spec.
func rules(t *testing.T) map[string]string {
	rule := regexp.MustCompile(`(?m)^- \*\*([A-Z]\d+)\*\* (.*(?:\n+  .*)*)`)
	all := map[string]string{}
	for _, name := range []string{"wilco.md", "libp2p.md"} {
		text, err := spec.Files.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range rule.FindAllStringSubmatch(string(text), -1) {
			if all[m[1]] != "" {
				t.Errorf("two rules are called %s", m[1])
			}
			all[m[1]] = m[2]
		}
		if rest := rule.ReplaceAllString(string(text), ""); strings.Count(rest, "MUST") > strings.Count(rest, "MUST, SHOULD and MAY") {
			t.Errorf("%s has a MUST outside its numbered rules", name)
		}
	}
	return all
}

func TestEveryMustHasACaseOrAReason(t *testing.T) {
	all, tested := rules(t), map[string]bool{}
	for _, c := range mustCases(t) {
		if len(c.Rules) == 0 || len(c.steps) == 0 {
			t.Errorf("%v: it has no rule or no step", c)
		}
		for _, rule := range c.Rules {
			tested[rule] = true
			if all[rule] == "" {
				t.Errorf("%v: the spec has no rule %s", c, rule)
			}
		}
	}
	for rule, text := range all {
		if strings.Contains(text, "MUST") && tested[rule] == (untested[rule] != "") {
			t.Errorf("%s needs either a case or a reason why it has none", rule)
		}
	}
}
