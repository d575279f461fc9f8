create table accounts (
	name    text primary key,
	balance bigint not null check (balance >= 0)
);

-- Nothing here guards against a repeat. The ledger does.
create table transfers (
	receipt bigint primary key generated always as identity,
	payer   text not null references accounts,
	payee   text not null references accounts,
	amount  bigint not null,
	memo    text not null
);
