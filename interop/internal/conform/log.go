package conform

import (
	"fmt"
	"sync"
	"time"
)

const maxLogLines = 500

// A log is what passed between the runner and the testee in one case.
type log struct {
	start time.Time

	mu    sync.Mutex
	lines []string
}

func (l *log) printf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.lines) < maxLogLines {
		l.lines = append(l.lines, fmt.Sprintf("%6.3f ", time.Since(l.start).Seconds())+fmt.Sprintf(format, args...))
	}
}
