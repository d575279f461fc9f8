// Package postgres keeps a ledger in PostgreSQL, so that several replicas are
// one receiver: a retry may land on any of them and still not run twice.
//
// A record changes only by compare-and-swap on its fence and state, and
// concurrent changes share one statement and one commit. Each replica renews a
// lease. When one lapses the others close its connections and mark its runs
// Interrupted, after which it can no longer finish them.
//
// Leases and records age by a clock in the database that moves only while some
// replica renews its lease, and never by more than a quarter of a lease at a
// time. So neither an outage nor a jump of any wall clock ends one early.
//
// The promise is as good as the database's commits. A failover to an
// asynchronous standby loses the newest claims, as a restored backup does:
// follow either with [Renew].
package postgres
