-- A ledger from before origins and the replica identity, as pg_dump wrote it after
-- one call: wilco call PEER pay --key order-17.
CREATE SCHEMA wilco;
CREATE TABLE wilco.growth (
    caller text NOT NULL COLLATE pg_catalog."C",
    records bigint NOT NULL,
    bytes bigint NOT NULL,
    interrupted bigint NOT NULL
);
CREATE TABLE wilco.ledger (
    one boolean DEFAULT true NOT NULL,
    format integer NOT NULL,
    id bytea NOT NULL,
    clock bigint DEFAULT 0 NOT NULL,
    ticked timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    CONSTRAINT ledger_one_check CHECK (one)
);
CREATE TABLE wilco.records (
    fence bigint NOT NULL,
    size bigint NOT NULL,
    expires bigint,
    owner bigint,
    state smallint NOT NULL,
    id bytea NOT NULL,
    caller text NOT NULL COLLATE pg_catalog."C",
    cancel bytea,
    record bytea NOT NULL
);
CREATE TABLE wilco.replicas (
    id bigint NOT NULL,
    lease bigint NOT NULL
);
INSERT INTO wilco.growth VALUES ('12D3KooWMtyDASENvAa2VaBrjni44Qnjw5ekUf7gEPRahJpQJH77', 1, 352, 0);
INSERT INTO wilco.ledger VALUES (true, 1, '\xaceedcb5950e3e9c0726a89b88081511', 64538712000, '2027-01-04 18:51:44.800707+00');
INSERT INTO wilco.records VALUES (774740420424290541, 352, 86405068286150, NULL, 2, '\xdc3353d27985cc4061272922b0175ac7', '12D3KooWMtyDASENvAa2VaBrjni44Qnjw5ekUf7gEPRahJpQJH77', NULL, '\xac00010102021b0ac06e4ec086d0ed031b00004e95bf66e8c6041b18f7a597410ecde60563706179065820a5db07d8d9ab189ba753020b254fd8ac1d67430fa7477ee16411f2bc3fb351bb07010d1a6328662b0f8145706169640a101a051605bd111a0223276b');
INSERT INTO wilco.replicas VALUES (7692936352166047719, 68538712000);
ALTER TABLE ONLY wilco.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (one);
ALTER TABLE ONLY wilco.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (id, caller);
ALTER TABLE ONLY wilco.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (id);
CREATE INDEX records_expires_idx ON wilco.records USING btree (expires) WHERE (expires IS NOT NULL);
CREATE INDEX records_owner_idx ON wilco.records USING btree (owner) WHERE (state = ANY (ARRAY[1, 4]));
CREATE INDEX records_owner_idx1 ON wilco.records USING btree (owner) WHERE (cancel IS NOT NULL);
