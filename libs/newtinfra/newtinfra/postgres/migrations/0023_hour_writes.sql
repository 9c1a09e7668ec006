-- So many of `cache_write_tokens` last an hour. They cost more, so a price that comes later needs the count.
ALTER TABLE ledger ADD COLUMN hour_write_tokens bigint NOT NULL DEFAULT 0;
ALTER TABLE charges ADD COLUMN hour_write_tokens bigint NOT NULL DEFAULT 0;
