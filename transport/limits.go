package transport

import "time"

// The limits on waiting for a peer are those of an ordinary path. Each grows with
// the measured round trip: see Host.dialLimit and Link.DeadAfter.

// Dialling.
const (
	defaultDialTimeout = 3 * time.Second  // callers wait this long for an address to be authenticated
	firstAnswerTimeout = 10 * time.Second // an attempt goes on this long without a sign of life
	handshakeTimeout   = time.Minute      // the limit for a whole attempt, for an inbound handshake, and for HELLO
	maxOverdue         = 2                // attempts at one address that go on after the dial limit
	upgradeTrips       = 2                // round trips to agree on TLS and to shake hands
	circuitTrips       = upgradeTrips + 1 // one more to ask the relay
	dialTrips          = circuitTrips + 1 // the most that a dial needs when nothing is lost

	dialSpacing   = 100 * time.Millisecond // between two dials to one peer
	attemptGap    = 50 * time.Millisecond  // between two addresses of one dial
	fallbackDelay = 250 * time.Millisecond // QUIC's head start over TCP
	maxDialAddrs  = 32                     // addresses in one dial
	maxResolved   = 4                      // IP addresses tried for one name

	reconnectWindow  = 7 * 24 * time.Hour // what "recently talked to" means
	reconnectWorkers = 32
	reconnectRounds  = 4
	reconnectPause   = time.Second // doubles with each round
)

// Persistent links.
const (
	keepInterval   = 5 * time.Second // between pings on a link that we keep
	minRedialPause = 250 * time.Millisecond
	maxRedialPause = 2 * time.Second
	roamInterval   = time.Second // between looks at this machine's addresses
	maxLANPeers    = 1024
)

// Relays and hole punching.
const (
	reservationLife  = 10 * time.Minute
	reservationRenew = 3 * time.Minute
	maxReservations  = 4096
	maxCircuits      = 200 // for one peer, whose QUIC connection has 256 streams
	relayBuffer      = 32 << 10

	punchTimeout    = 2 * time.Second // for each of libp2p's three tries
	minUpgradePause = 5 * time.Second // between tries for a better link; it doubles
	maxUpgradePause = 10 * time.Minute
	handoverTime    = time.Second // for calls to move to a better link
	maxFlushTime    = time.Hour   // for the replaced link to deliver what is queued
)

// Accepting.
const (
	acceptTimeout    = 10 * time.Second // for each of a stranger's HELLO and its streams' negotiation
	acceptPause      = 50 * time.Millisecond
	maxTCPHandshakes = 256
	maxLinksPerPeer  = 1024
	maxTCPStreams    = 256 // as on QUIC
	bindAttempts     = 16  // to find a port that is free for both UDP and TCP
)

// Strangers.
const (
	maxStrangers       = 128
	maxStrangerStreams = 8
	maxStrangerWindows = 2 << 20 // what it may send ahead of our reading, on TCP
	maxStrangerBody    = 1 << 10
	maxStrangerBacklog = 512 << 10
	strangerIdle       = 10 * time.Second
	// A stranger pays one token for a frame, and one for strangerTokenBytes.
	strangerRate       = 100
	strangerBurst      = 256
	strangerTokenBytes = 4 << 10
)

// Sending and receiving.
const (
	controlWindow  = 256 << 10 // queued bytes at which Send waits
	maxBacklog     = 8 << 20   // queued bytes at which Post gives up on the peer
	bulkWindow     = 32 << 20
	maxBulkStreams = 16
	bulkStreamIdle = 5 * time.Second

	tlsRecord    = 16 << 10
	maxGathered  = 256 << 10              // of records, for one write to TCP
	gatherLinger = 250 * time.Millisecond // for the socket to take them, when it is closed

	readBuffer = 16 << 10
	// A body gets firstAllocation bytes on trust, and after that at most
	// allocationGrowth times what has arrived.
	firstAllocation  = 1 << 20
	allocationGrowth = 4

	goAwayLinger = time.Second
	flushLinger  = 2 * time.Second
)

// Liveness, beside the defaults of package protocol.
const (
	maxProbedLinks   = 4           // for each new link, so that n links do not cost n² probes
	idleTick         = time.Second // idle PINGs go this much early, so the peer needs none, nor QUIC a keepalive
	hubPeers         = 64
	idleDeadAfter    = 25 * time.Second
	minLimit         = time.Second      // for DeadAfter and DialTimeout; a peer that is reading a body sends a PONG only every 400 ms
	maxDeadAfter     = 30 * time.Second // QUIC itself gives up then
	raisedHalfLife   = time.Minute      // of a limit that a false verdict has raised
	rttMemory        = 10 * time.Second // a sample that comes later starts a new estimate
	intakeMemory     = time.Second      // how long one sign of a body on its way counts
	minAnswerTimeout = time.Second
	maxAnswerTimeout = 30 * time.Second
)

// Files.
const (
	maxKeyFile    = 4 << 10
	maxBookFile   = 32 << 20
	maxBookPeers  = 4096
	maxBookAddrs  = 12
	maxHelloAddrs = 8
	bookSeenStep  = time.Hour // a peer's last sighting is kept this coarsely
	bookSpacing   = 250 * time.Millisecond
)
