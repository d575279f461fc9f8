package transport

import (
	"reflect"
	"testing"
)

// Zero arguments are enough to reach a nil embedded interface, or a nil result.
func TestEveryMethodOfTheFacadeCanBeCalled(t *testing.T) {
	simulate(t, func(w world) {
		_, _, l, _ := w.pair()
		f := l.facade()
		for _, value := range []any{f.Network(), f.Peerstore(), facadeConn{l}, noIdentify{}} {
			for method, call := range reflect.ValueOf(value).Methods() {
				var args []reflect.Value
				for in := range call.Type().Ins() {
					args = append(args, reflect.Zero(in))
				}
				if method.Type.IsVariadic() {
					args = args[:len(args)-1]
				}
				call.Call(args)
			}
		}
		if f.Mux() == nil || f.EventBus() == nil {
			w.Error("the host has no muxer or no event bus")
		}
		check(w, f.Close())
		check(w, l.Err())
	})
}

// An embedded interface would supply whatever method a newer libp2p adds to it, and
// so turn a compile error into a panic.
func TestFacadeEmbedsNoInterface(t *testing.T) {
	for _, value := range []any{facade{}, facadeNetwork{}, facadeStore{}, facadeConn{}, noIdentify{}} {
		for field := range reflect.TypeOf(value).Fields() {
			if field.Anonymous {
				t.Errorf("%T embeds %v", value, field.Type)
			}
		}
	}
}
