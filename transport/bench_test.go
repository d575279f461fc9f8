package transport

import (
	"context"
	"fmt"
	"testing"

	"github.com/wilco-p2p/wilco/protocol"
)

// rally echoes every frame, or counts the echoes in strokes.
type rally struct {
	*process
	link    *Link
	strokes chan struct{} // nil on the side that only echoes
}

func (r rally) Linked(l *Link) Receiver { r.link = l; return r }
func (r rally) Closed(error)            {}

func (r rally) Receive(f protocol.Frame, body *Body) {
	data, err := body.Read()
	if r.strokes != nil {
		r.strokes <- struct{}{}
	} else if err == nil {
		_ = r.link.Send(context.Background(), f, data)
	}
}

func BenchmarkEcho(b *testing.B) {
	for _, tcp := range []bool{false, true} {
		for _, c := range []struct{ size, window int }{{128, 1}, {128, 64}, {4 << 10, 64}, {1 << 20, 4}} {
			b.Run(fmt.Sprintf("tcp=%v/%dB/%d", tcp, c.size, c.window), func(b *testing.B) {
				strokes := make(chan struct{}, c.window)
				client := startProcess(b, func(p *process, c *Config) { c.Handler = rally{process: p, strokes: strokes} })
				server := startProcess(b, func(p *process, c *Config) { c.Handler = rally{process: p} })
				l, body := linkBy(b, client, server, tcp), pattern(c.size)
				for range c.window {
					strokes <- struct{}{}
				}
				b.ReportAllocs()
				for b.Loop() {
					<-strokes
					send(b, l, body)
				}
			})
		}
	}
}
