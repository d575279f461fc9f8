package dedup

import "context"

func (d *disk) Due(ctx context.Context, limit int) ([]Key, error) {
	if d.db.Room() != nil {
		signal(d.lowSpace)
	}
	if d.Stats().Records == 0 {
		return nil, nil
	}
	// The disk must first show what the last step of the sweep removed.
	if err := d.flush(ctx); err != nil {
		return nil, err
	}
	now := d.now()
	d.mu.Lock()
	from := d.sweptTo
	d.sweptTo = now // the writer lowers it again for records that this scan may miss
	d.mu.Unlock()

	keys, first, err := readDue(d.db, from, now, limit)
	if err != nil {
		first = from
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sweptTo = min(d.sweptTo, first)
	return keys, err
}

// keepReclaiming gets back the space of expired records on a disk that is nearly
// full. Otherwise that is a side effect of new work, which is being refused.
func (d *disk) keepReclaiming() {
	for {
		select {
		case <-d.lowSpace:
		case <-d.closing:
			return
		}
		d.mu.Lock()
		hasGarbage := d.hasGarbage
		d.hasGarbage = false
		d.mu.Unlock()
		if hasGarbage {
			d.db.Reclaim(expiryBound(0), expiryBound(d.now()+1))
		}
	}
}
