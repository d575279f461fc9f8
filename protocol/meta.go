package protocol

// The keys of a RESULT's metadata that mark its reply as degraded.
const (
	// MetaDegraded says what stood in: alternate, cached, partial or static.
	MetaDegraded = ReservedPrefix + "degraded"
	// MetaDegradedCause is the error code that was covered.
	MetaDegradedCause = MetaDegraded + ".cause"
	// MetaDegradedAge is a cached reply's age in milliseconds.
	MetaDegradedAge = MetaDegraded + ".age"
	// MetaDegradedMissing names what was not done.
	MetaDegradedMissing = MetaDegraded + ".missing"
)

// MetaProtocol is the key of a request's metadata that names the protocol which it
// expects of its operation, such as "mcp" (spec R22).
const MetaProtocol = ReservedPrefix + "protocol"

// MetaHTTP is the key of a request's metadata that marks it as an HTTP request (spec/http.md).
const MetaHTTP = ReservedPrefix + "http"
