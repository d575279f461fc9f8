package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"

	"github.com/wilco-p2p/wilco/dedup/postgres"
	"github.com/wilco-p2p/wilco/node"
)

type order struct {
	From   string `json:"from"`
	To     string `json:"to"`
	Amount int64  `json:"amount"`
	Memo   string `json:"memo"`
}

type receipt struct {
	Number int64 `json:"receipt"`
}

// transfer writes in the transaction that records its receipt, so both are
// committed or neither is.
func transfer(ctx context.Context, req *node.Request, o order) (r receipt, err error) {
	if o.Amount <= 0 || o.From == o.To {
		return r, node.BadRequest(errors.New("a transfer needs a positive amount and two different accounts"))
	}
	if req.Again {
		slog.Info("starting a transfer again", "request", req.ID)
	}
	tx := postgres.Tx(ctx)
	// Locking in order of name keeps opposite transfers from deadlocking.
	rows, _ := tx.Query(ctx, `select name = $1 and balance < $3 from accounts
		where name in ($1, $2) order by name for update`, o.From, o.To, o.Amount)
	short, err := pgx.CollectRows(rows, pgx.RowTo[bool])
	switch {
	case err != nil:
		return r, err
	case len(short) < 2:
		return r, node.BadRequest(fmt.Errorf("%q or %q is not an account", o.From, o.To))
	case short[0] || short[1]:
		return r, node.BadRequest(fmt.Errorf("%q has less than %d", o.From, o.Amount))
	}
	err = tx.QueryRow(ctx, `
		with moved as (
			update accounts set balance = case name when $1 then balance - $3 else balance + $3 end
			where name in ($1, $2)
		)
		insert into transfers (payer, payee, amount, memo) values ($1, $2, $3, $4) returning receipt`,
		o.From, o.To, o.Amount, o.Memo).Scan(&r.Number)
	return r, err
}
