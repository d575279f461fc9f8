package kv

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// Pebble reads its newest write-ahead log, and its manifest, up to the first
// chunk that fails its checksum, and takes that for a write which a crash tore.
// It may instead be damage, and then all the records after it are dropped.
//
// This file tells the two apart. A record is synced before the next is begun
// (see DB.Commit), so only the last can be torn, and a bad chunk that is
// followed by the start of another record is damage. Pebble's own test looks
// only at later blocks, and trusts offsets that lag far behind its syncs.

// The layout of Pebble's package record. A file is a series of blocks, and a
// record is one or more chunks, none of which crosses a block's end. A chunk has
// a checksum (4 bytes), a length (2), a type (1) and, in a write-ahead log, the
// log's number (4) and perhaps a synced offset (8), before its payload.
const (
	blockSize  = 32 << 10
	typeOffset = 6
	maxHeader  = 19

	// saltOffset is where a batch has its salt: after its header (12 bytes), and
	// the kind and length of its first entry.
	saltOffset = 14
)

// headerSizes are those of the three formats: the manifest's, that of a new
// database's first log, and that of later logs. Each has four types, counted from
// 1: a whole record, and a first, a middle and a last chunk.
var headerSizes = [...]int{7, 11, maxHeader}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// logFile is the content of a write-ahead log or a manifest.
type logFile struct {
	data []byte
	// number is in the header of each chunk of a write-ahead log. A recycled
	// file ends in the chunks of an earlier one.
	number []byte
	// salt, if there is one, begins each record. Values do not know it, so one
	// that imitates a chunk is not taken for a record.
	salt []byte
}

type chunk struct {
	payload []byte
	end     int
	first   bool // of its record
}

// chunkAt returns the chunk at i, if there is a sound one.
func (f *logFile) chunkAt(i int) (c chunk, ok bool) {
	b := f.data[i:min(len(f.data), nextBlock(i))]
	if len(b) <= typeOffset {
		return c, false
	}
	kind := int(b[typeOffset] - 1)
	if kind/4 >= len(headerSizes) || !bytes.HasPrefix(b[typeOffset+1:], f.number) {
		return c, false
	}
	header := headerSizes[kind/4]
	size := header + int(binary.LittleEndian.Uint16(b[4:]))
	if size > len(b) {
		return c, false
	}
	sum := crc32.Checksum(b[typeOffset:size], castagnoli)
	return chunk{b[header:size], i + size, kind%4 < 2}, binary.LittleEndian.Uint32(b) == bits.RotateLeft32(sum, 17)+0xa282ead8
}

func nextBlock(i int) int { return i - i%blockSize + blockSize }

// soundLength is where the first chunk that is not sound begins.
func (f *logFile) soundLength() int {
	i := 0
	for i < len(f.data) {
		rest := f.data[i:min(len(f.data), nextBlock(i))]
		if c, ok := f.chunkAt(i); ok {
			i = c.end
		} else if nextBlock(i)-i < maxHeader && len(bytes.Trim(rest, "\x00")) == 0 {
			i += len(rest) // padding
		} else {
			break
		}
	}
	return i
}

// recordAfter reports whether a record begins after i. It tries every offset,
// because the damage may be in a length.
func (f *logFile) recordAfter(i int) bool {
	for i++; i < len(f.data); i++ {
		if c, ok := f.chunkAt(i); ok && c.first && bytes.HasPrefix(c.payload[min(saltOffset, len(c.payload)):], f.salt) {
			return true
		}
	}
	return false
}

// numbered is one of Pebble's files.
type numbered struct {
	name   string
	number uint64
}

// filesOf returns the names that are a number between prefix and suffix, newest first.
func filesOf(names []string, prefix, suffix string) (files []numbered) {
	for _, name := range names {
		rest, begins := strings.CutPrefix(name, prefix)
		digits, ends := strings.CutSuffix(rest, suffix)
		if n, err := strconv.ParseUint(digits, 10, 64); begins && ends && err == nil {
			files = append(files, numbered{name, n})
		}
	}
	slices.SortFunc(files, func(a, b numbered) int { return cmp.Compare(b.number, a.number) })
	return files
}

func logNumber(n uint64) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(n)) } //nolint:gosec // as Pebble does

// checkLogs refuses write-ahead logs of which Pebble would drop synced records.
func (d *directory) checkLogs(names []string, l *label) error {
	logs := filesOf(names, "", logSuffix)
	if len(logs) == 0 || logs[0].number < l.Log {
		return d.damaged(fmt.Errorf("its file %06d%s is missing", l.Log, logSuffix))
	}
	for i, log := range logs {
		data, err := d.readFile(log.name)
		if err != nil {
			return d.cannotOpen(err)
		}
		f := logFile{data: data, number: logNumber(log.number)}
		if i == 0 {
			f.salt = l.Salt
		}
		// Pebble itself refuses a bad chunk in an older log, if it still needs that.
		end := f.soundLength()
		if (i == 0 || passesForTrailer(data[end:], log.number)) && f.recordAfter(end) {
			return d.damagedAt(log.name, end)
		}
	}
	return nil
}

// passesForTrailer reports whether Pebble would take a bad chunk for the clean
// end of a log, which has the next log's number. A real one has no checksum and no length.
func passesForTrailer(chunk []byte, log uint64) bool {
	return len(chunk) > typeOffset && bytes.HasPrefix(chunk[typeOffset+1:], logNumber(log+1)) &&
		!bytes.HasPrefix(chunk, make([]byte, typeOffset))
}

// checkManifest is checkLogs for the manifest, whose loss of a record would
// make Pebble delete the tables that it lists.
func (d *directory) checkManifest(names []string, l *label) error {
	for _, m := range filesOf(names, manifestPrefix, "") {
		// One that no marker names is an old one, or one that a crash left unfinished.
		if !slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, "."+m.name) }) {
			continue
		}
		data, err := d.readFile(m.name)
		if err != nil {
			return d.cannotOpen(err)
		}
		f := logFile{data: data}
		if end := f.soundLength(); f.recordAfter(end) || m.name == l.Manifest.Name && end < l.Manifest.Length {
			return d.damagedAt(m.name, end)
		}
		break
	}
	return nil
}

func (d *directory) damagedAt(name string, offset int) error {
	return d.damaged(fmt.Errorf("its file %s is unreadable at byte %d, where it had been synced", name, offset))
}

func (d *directory) readFile(name string) ([]byte, error) {
	f, err := d.FS.Open(d.file(name))
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(f, data)
	return data, errors.Join(err, f.Close())
}
