package protocol

import (
	"slices"
	"strings"
)

// httpMetaPrefix begins the metadata key of an HTTP request header (spec W1).
const httpMetaPrefix = "http."

// A header carries credentials if its name contains one of credentialWords and
// none of harmlessWords. A false match costs a conflict, and a miss gives one
// user's reply to another, so the first list errs on the side of matching.
var (
	credentialWords = []string{
		"account", "assertion", "auth", "bearer", "cert", "client-id", "cookie", "credential", "customer", "email",
		"identity", "jwt", "key", "login", "organization", "pass", "principal", "project", "secret", "session",
		"tenant", "token", "user",
	}
	harmlessWords = []string{"idempotency", "sec-fetch-", "sec-websocket-key", "user-agent"}
)

// significantMeta reports whether a metadata key is part of what a keyed request
// asks, so that another value makes it another request (spec R4). Every key is,
// except Wilco's own and the HTTP headers that carry no credentials: dates, trace
// IDs and retry counts change on a resend.
func significantMeta(key string) bool {
	header, isHeader := strings.CutPrefix(key, httpMetaPrefix)
	if !isHeader {
		return !strings.HasPrefix(key, ReservedPrefix)
	}
	header = strings.ReplaceAll(strings.ToLower(header), "_", "-")
	inName := func(word string) bool { return strings.Contains(header, word) }
	return slices.ContainsFunc(credentialWords, inName) && !slices.ContainsFunc(harmlessWords, inName)
}

// NewMetaFingerprint hashes the significant metadata of a keyed request. The
// request's ID salts it, so no table of common passwords fits two records, and a
// ledger does not show which records share a credential.
func NewMetaFingerprint(id ID, meta Meta) Fingerprint {
	var keys []string
	for key := range meta {
		if significantMeta(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	fields := []string{"wilco/1 metadata", string(id[:])}
	for _, key := range keys {
		fields = append(fields, key, meta[key])
	}
	return hash(fields...)
}
