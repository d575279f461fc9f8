"""Every default and bound, in bytes and seconds (§9)."""

KIB = 1024
MIB = 1024 * KIB
DAY = 86400.0

HEADER = 64 * KIB
DEPTH = 16
PAIRS = 1024
ITEMS = 4096
BODY = 16 * MIB
INLINE = 64 * KIB  # a larger body goes on a bulk stream
BULK_STREAMS = 16  # that we open at once
UNSENT = 64 * KIB  # on the control stream, beyond which REQUESTs wait
MESSAGE = 4 * KIB
META = 32 * KIB
HOPS = 16
PATH = 256

RECORDS = 100_000
PEER_BYTES = 256 * MIB
NODE_BYTES = 1024 * MIB
GRACE = 60.0
KEYS = DAY
STRANGER_LINKS = 256
STRANGER_FRAMES = 1024  # on one link

CHUNK_COST = 16
WINDOW = 2 * MIB
ACK_EVERY = 256 * KIB
KEPT_CHUNKS = 1024 * 1024

TIMEOUT = 600.0
MAX_TIMEOUT = 30 * DAY
ACCEPT_AFTER = 0.05
ATTEMPTS = 10
ATTEMPT_GROWTH = 8  # how far timeouts may multiply the attempt timeout
FIRST_BACKOFF = 0.2
MAX_BACKOFF = 8.0

DIAL_LIMIT = 3.0  # the least; the dial itself goes on after it
SETUP_TIMEOUT = 60.0
STRANGER_SETUP_TIMEOUT = 10.0
PATH_MEMORY = 300.0  # how long we remember an address that is not in use
PROBE_AFTER = 0.4
IDLE_PROBE_AFTER = 15.0
IDLE_PATIENCE = 10.0  # for an answer, when no call waits
PROBE_EVERY = 0.35
DEAD_AFTER = 1.8  # the least silence limit
MAX_SILENCE = 30.0
RAISED_HALF_LIFE = 60.0
LINGER = 0.5  # for a GOAWAY to arrive
