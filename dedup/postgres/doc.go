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
// A replica that cannot renew its lease stops its handlers before the others can
// take over. While the database says that it is down, only those stop that can
// start again.
//
// Nobody is answered from a commit that a synchronous standby lacks. A failover
// to an asynchronous one loses the newest records, as a restored backup does, so
// a ledger that is found in another cluster, timeline, database or table than
// where it got its ID is given a new one, which running replicas take up. A copy
// of the server's files that starts with no recovery is noticed only by a replica
// that was running, or if it is a base backup and the user may run pg_stat_file.
// Otherwise follow it with [Renew].
package postgres
