package transport

import "time"

// Dialling.
const (
	dialTimeout   = 3 * time.Second        // to reach and authenticate an address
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

// Staying in touch.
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

	punchTimeout   = 2 * time.Second // for each of libp2p's three tries
	minDirectPause = 5 * time.Second // between tries to go direct; it doubles
	maxDirectPause = 10 * time.Minute
	handoverTime   = time.Second // for calls to move to a direct link
)

// Accepting.
const (
	acceptTimeout    = 10 * time.Second // for each of TLS, a stream's negotiation and HELLO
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
	maxSmallBody  = 16 << 10  // a longer body takes a bulk stream
	controlWindow = 256 << 10 // queued bytes at which Send waits
	maxBacklog    = 8 << 20   // queued bytes at which Post gives up on the peer
	bulkWindow    = 32 << 20
	maxLanes      = 16
	laneIdle      = 5 * time.Second

	tlsRecord   = 16 << 10
	maxGathered = 256 << 10 // of records, for one write to TCP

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
	maxDoubted    = 4           // links probed for each new one, so that n links cost no n² probes
	idleBeat      = time.Second // idle PINGs go early by steps of this, which spares the peer's, and QUIC's keepalives
	hubPeers      = 64
	idleDeadAfter = 25 * time.Second
	intakeMemory  = time.Second // how long one sign of a body on its way counts
	minPatience   = time.Second
	maxPatience   = 30 * time.Second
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
