/** The limits and defaults of the spec's §9, and this implementation's own. Times are in ms. */

export const KiB = 1024
export const MiB = 1024 * KiB

export const MAX_HEADER = 64 * KiB
export const MAX_DEPTH = 16
export const MAX_PAIRS = 1024
export const MAX_ITEMS = 4096
export const MAX_META = 32 * KiB
export const MAX_MESSAGE = 4 * KiB
export const MAX_HOPS = 16
export const MAX_PATH = 256
export const MAX_TIMEOUT = 30 * 24 * 3_600_000

export const DEFAULT_BODY = 16 * MiB
export const DEFAULT_TIMEOUT = 600_000
export const DEFAULT_GRACE = 60_000
export const DEFAULT_RECORDS = 100_000
export const KEY_RETENTION = 24 * 3_600_000
export const PEER_BYTES = 256 * MiB
export const NODE_BYTES = 1024 * MiB

export const MAX_CONNECTIONS = 1024
export const MAX_STREAMS = 64
export const MAX_CONTROL_BODY = 64 * KiB
/** A link whose peer leaves this many bytes, or queued frames, unread is closed. */
export const MAX_UNSENT_BYTES = 128 * MiB
export const MAX_UNSENT_FRAMES = 65_536
/** The least time that a call waits for a dial, which itself goes on until SETUP_TIMEOUT. */
export const DIAL_LIMIT = 3000
export const SETUP_TIMEOUT = 60_000
export const STRANGER_SETUP_TIMEOUT = 10_000
/** How long an address that is not in use is remembered. */
export const PATH_MEMORY = 300_000
export const PROBE_AFTER = 400
/** The least silence limit. */
export const DEAD_AFTER = 1800
export const MAX_SILENCE = 30_000
export const RAISED_HALF_LIFE = 60_000
export const IDLE_PROBE = 15_000
export const LINGER = 500

export const ACCEPT_AFTER = 50
/** How far timeouts may multiply the attempt timeout. */
export const ATTEMPT_GROWTH = 8
export const MAX_ATTEMPTS = 10
export const MIN_BACKOFF = 200
export const MAX_BACKOFF = 8000
export const MAX_MARGIN = 30_000

export const WINDOW = 2 * MiB
export const ACK_EVERY = 256 * KiB
export const MAX_KEPT_CHUNKS = 1_048_576

/** What a chunk counts against the window (S4). */
export const cost = (chunk: Uint8Array): number => chunk.length + 16
