package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/wilco-p2p/wilco/node"
)

const (
	soakFor = 20 * time.Minute
	// soakTick is the time between faults, and between readings.
	soakTick = 15 * time.Second
)

// vitals are a soaking node's readings.
type vitals struct {
	Done, Interrupted, Failed, Wrong int64
	Levels                           map[string]float64
}

// soak runs three nodes on disk under mixed load. Each tick one of them is
// stopped for longer than liveness allows, and each minute the third is killed.
// The other two are judged: the last quarter's peak against the second quarter's.
func soak(ctx context.Context, b *bench) error {
	members, nodes, subnet := make([]soakMember, 3), make([]*child, 3), rand.N(250)+1
	for i := range members {
		dir, err := b.tempDir()
		id, err2 := node.Identify(dir)
		if err := errors.Join(err, err2); err != nil {
			return err
		}
		members[i] = soakMember{dir, id, fmt.Sprintf("127.0.%d.%d:4719", subnet, i+1)}
	}
	start := func(i int) (err error) {
		nodes[i], err = b.start(ctx, launch{role: "soaker", args: soakArgs{members, i}}, new(string))
		return err
	}
	if err := errors.Join(start(0), start(1), start(2)); err != nil {
		return err
	}
	var history [2][]vitals
	for tick := range int(soakFor / soakTick) {
		for i := range history {
			var v vitals
			if err := nodes[i].hear(&v); err != nil {
				return err
			}
			history[i] = append(history[i], v)
			if tick%8 == 0 {
				fmt.Printf("%v, node %d: %+v\n", time.Duration(tick)*soakTick, i, v)
			}
		}
		if tick%4 == 3 {
			nodes[2].kill()
			if err := start(2); err != nil {
				return err
			}
			continue
		}
		victim := nodes[rand.N(3)].cmd.Process
		_ = victim.Signal(syscall.SIGSTOP)
		sleep(ctx, 3*time.Second)
		_ = victim.Signal(syscall.SIGCONT)
	}
	for _, n := range nodes {
		n.stop()
	}
	b.judgeSoak(history[:])
	return nil
}

func (b *bench) judgeSoak(histories [][]vitals) {
	const work = "three nodes for 20 minutes"
	var total vitals
	for _, h := range histories {
		last := h[len(h)-1]
		total.Done, total.Failed, total.Wrong = total.Done+last.Done, total.Failed+last.Failed, total.Wrong+last.Wrong
		total.Interrupted += last.Interrupted
	}
	b.note(work, "requests done", float64(total.Done), "", target{})
	b.note(work, "interrupted by a kill", float64(total.Interrupted), "", target{})
	b.note(work, "failed otherwise, not counting cancels", float64(total.Failed), "", atMost(0))
	b.note(work, "wrong replies", float64(total.Wrong), "", atMost(0))
	for _, level := range []string{"resident MiB", "goroutines", "descriptors", "disk MiB"} {
		var peaks [4]float64
		for _, h := range histories {
			for i, v := range h {
				peaks[4*i/len(h)] = max(peaks[4*i/len(h)], v.Levels[level])
			}
		}
		b.note(work, fmt.Sprintf("%s by quarter, %.0f; last / second", level, peaks), peaks[3]/peaks[1], times, atMost(1.2))
	}
}

func readLevels(dir string) (map[string]float64, error) {
	self, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	descriptors, err := self.FileDescriptorsLen()
	use, err2 := usageOf(self.PID)
	var disk int64
	// Files come and go during the walk.
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				disk += 512 * info.Sys().(*syscall.Stat_t).Blocks // Pebble allocates its logs before it fills them.
			}
		}
		return nil
	})
	return map[string]float64{
		"resident MiB": use.resident, "goroutines": float64(runtime.NumGoroutine()),
		"descriptors": float64(descriptors), "disk MiB": float64(disk) / mib,
	}, errors.Join(err, err2)
}
