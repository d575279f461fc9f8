package conform

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wilco-p2p/wilco/interop/internal/inbox"
	"github.com/wilco-p2p/wilco/interop/internal/testee"
	"github.com/wilco-p2p/wilco/protocol"
)

var errLate = errors.New("it did not come in time")

// An expectation is a step that reads frames or events.
type expectation[T any] struct {
	play *play
	from *inbox.Inbox[T]
	is   func(T) bool // whether it is of the kind that the step names
	at   func(T) time.Time
	args args
}

func (e expectation[T]) run(verb string) (item T, err error) {
	switch verb {
	case "expect":
		// The next one for the same request must fit.
		return e.take(slices.DeleteFunc(slices.Clone(e.args), func(a arg) bool { return a.field != "id" && a.field != "seq" }))
	case "await":
		within := e.args.take("within")
		selectors := e.args
		e.args = e.args.or("within=%s", within)
		return e.take(selectors)
	default:
		return item, e.never()
	}
}

func (e expectation[T]) find(ctx context.Context, selectors args) (T, error) {
	return e.from.Take(ctx, func(item T) bool { return e.is(item) && e.play.vars.match(item, selectors, false) == nil })
}

func (e expectation[T]) take(selectors args) (item T, err error) {
	limit, err := e.play.after(e.args.take("within"))
	if err != nil {
		return item, err
	}
	ctx, cancel := e.play.patiently()
	defer cancel()
	if item, err = e.find(ctx, selectors); err != nil {
		return item, err
	}
	if !limit.IsZero() && e.at(item).After(limit) {
		return item, fmt.Errorf("%w, but %v later", errLate, e.at(item).Sub(limit))
	}
	return item, e.play.vars.match(item, e.args, true)
}

func (e expectation[T]) never() error {
	end, err := e.play.after(e.args.take("for"))
	if err != nil {
		return err
	}
	if end.IsZero() {
		end = time.Now().Add(e.play.settle)
	}
	ctx, cancel := context.WithDeadline(e.play.ctx, end)
	defer cancel()
	is := e.is
	e.is = func(item T) bool { return is(item) && e.at(item).Before(end) }
	if _, err := e.find(ctx, e.args); err == nil {
		return errors.New("it came")
	}
	return nil
}

// after is the time that lies a duration after the case last sent something,
// or zero if there is no duration.
func (p *play) after(duration string) (time.Time, error) {
	if duration == "" {
		return time.Time{}, nil
	}
	d, err := time.ParseDuration(duration)
	return p.acted.Add(d), err
}

// expect reads a frame. Its name may give a choice: "REQUEST|ATTACH".
func (l *link) expect(verb, name string, list args) error {
	names := strings.Split(name, "|")
	sample, err := newFrame(names[0])
	if err != nil {
		return err
	}
	if _, err := get(sample, "id"); err == nil {
		list = list.or("id=$x")
	}
	if sample.Header.Type() == protocol.TypeResult && verb != "never" {
		list = list.or("code=")
	}
	f, err := expectation[*frame]{
		play: l.play, from: &l.frames, args: list,
		is: func(f *frame) bool { return slices.Contains(names, f.Header.Type().String()) },
		at: func(f *frame) time.Time { return f.at },
	}.run(verb)
	if f != nil && isQuestion(f.Header.Type()) {
		l.question[f.asking().id] = f
	}
	return err
}

// expectEvent reads an event, out of those of all the cases that share the testee.
func (p *play) expectEvent(verb, name string, list args) error {
	switch name {
	case "start", "stop":
		list = list.or("id=$x")
	case "data":
		list = list.or("id=$call")
	case "done":
		if list = list.or("id=$call"); verb != "never" {
			list = list.or("code=")
		}
	default:
		return fmt.Errorf("there is no event %q", name)
	}
	event, err := expectation[*testee.Event]{
		play: p, from: &p.testee.Events, args: list,
		is: func(e *testee.Event) bool {
			return e.Event == name && (name != "start" || p.granted(e.Peer)) && p.tamper(e, true)
		},
		at: func(e *testee.Event) time.Time { return e.At },
	}.run(verb)
	if event != nil {
		p.log.printf("testee ←%s", describe(event))
	}
	return err
}
