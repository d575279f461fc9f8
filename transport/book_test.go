package transport

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"
)

func TestBookIsWrittenAtOnceButOnlyOnChange(t *testing.T) {
	path := filepath.Join(t.TempDir(), "book")
	simulate(t, func(w world) {
		a, b, ab, _ := w.pair(withBook(path))
		letNetworkDrain()
		if known := must(openBook(path, true)).lookup(a.ID()); len(known) != 2 {
			w.Errorf("the file has %v", known)
		}
		check(w, os.Remove(path))
		ab.Close(nil)
		a.linkTo(b)
		check(w, b.Close())
		_, err := os.Stat(path)
		wantError(w, err, fs.ErrNotExist)
	})
}

// bookWatcher notes what the book knows of a peer as its link is announced.
type bookWatcher struct {
	*process
	known chan []endpoint
}

func (b bookWatcher) Linked(l *Link) Receiver {
	b.known <- l.host.book.lookup(l.peer)
	return b.process.Linked(l)
}

func TestPeerIsInTheBookBeforeAnyoneHasItsLink(t *testing.T) {
	simulate(t, func(w world) {
		known := make(chan []endpoint, 1)
		a := w.start(ipA, func(p *process, c *Config) { c.Handler = bookWatcher{p, known} })
		a.linkTo(w.start(ipB))
		if len(<-known) == 0 {
			w.Error("the book had no address")
		}
	})
}

func TestReadOnlyBookLearnsButIsNeverWritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "book")
	simulate(t, func(w world) {
		a, b, _, _ := w.pair(withBook(path), func(_ *process, c *Config) { c.ReadOnlyBook = true })
		check(w, b.Close())
		if _, err := os.Stat(path); err == nil || len(b.book.lookup(a.ID())) == 0 {
			w.Errorf("Stat: %v; known: %v", err, b.book.lookup(a.ID()))
		}
	})
}

func TestLongLinkKeepsItsPeerRecent(t *testing.T) {
	simulate(t, func(w world) {
		_, b, _, _ := w.pair()
		time.Sleep(bookSeenStep + time.Minute)
		if len(b.book.seenSince(time.Now().Add(-bookSeenStep))) != 1 {
			w.Error("a linked peer counts as unseen")
		}
	})
}

func TestFullBookForgetsTheOldest(t *testing.T) {
	b, start := must(openBook("", false)), time.Now()
	for i := range maxBookPeers + 1 {
		b.learn(PeerID(strconv.Itoa(i)), []endpoint{{host: ipA, port: 1}}, start.Add(time.Duration(i)*bookSeenStep))
	}
	if len(b.peers) != maxBookPeers || b.lookup("0") != nil {
		t.Errorf("%d peers; the oldest is at %v", len(b.peers), b.lookup("0"))
	}
	for port := range uint16(100) {
		b.learn("1", []endpoint{{host: ipA, port: port}}, start)
	}
	if known := b.lookup("1"); len(known) != maxBookAddrs || known[0].port != 99 {
		t.Errorf("known at %v", known)
	}
}

func TestUnreadableBookIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                               "damaged",
		"{}":                             "no version",
		`{"version":2,"peers":[]}`:       "version 2",
		`{"version":1,"peers":{"x":{}}}`: "not a peer ID",
	} {
		path := fileWith(t, text)
		_, err := Start(Config{Identity: must(NewIdentity()), Handler: new(process), Book: path})
		wantError(t, err, nil, path, want)
	}
	must(openBook(fileWith(t, "\uFEFF{\r\n\"version\": 1}\r\n"), true))
}

func FuzzBook(f *testing.F) {
	f.Add([]byte(withID(`{"version":1,"peers":{"ID":{"addrs":["/dns4/a.test/tcp/1","x"],"seen":"2026-01-01T00:00:00Z"}}}`)))
	f.Fuzz(func(t *testing.T, text []byte) {
		first, second := must(openBook("", false)), must(openBook("", false))
		if first.unmarshal(text) != nil {
			return
		}
		saved, err := marshalBook(first.peers)
		check(t, err)
		check(t, second.unmarshal(saved))
		for id, s := range first.peers {
			if !slices.Equal(s.at, second.lookup(id)) {
				t.Errorf("%v came back as %v", s.at, second.lookup(id))
			}
		}
	})
}
