package protocol

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
)

func FuzzParsePrefix(f *testing.F) {
	f.Add(uint64(0x02_010000_00000400), uint32(1024))
	f.Add(uint64(0xff_010001_ffffffff), uint32(DefaultMaxBody))
	f.Fuzz(func(t *testing.T, bits uint64, limit uint32) {
		maxBody := int(limit / 2)
		p, err := ParsePrefix([PrefixSize]byte(binary.BigEndian.AppendUint64(nil, bits)), maxBody)
		switch fits := bits>>32&0xffffff <= MaxHeader && bits&0xffffffff <= uint64(maxBody); {
		case !fits && !errors.Is(err, TooLarge):
			t.Errorf("%016x is over the limit of %d, and gave %+v, %v", bits, maxBody, p, err)
		case fits && (err != nil || uint64(p.Type)<<56|uint64(p.Header)<<32|uint64(p.Body) != bits):
			t.Errorf("%016x gave %+v, %v", bits, p, err)
		}
	})
}

func FuzzParseID(f *testing.F) {
	f.Add(" 00112233445566778899AABBccddeeff\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := ParseID(text); err == nil && !strings.EqualFold(id.String(), strings.TrimSpace(text)) {
			t.Errorf("%q became %v", text, id)
		}
	})
}
