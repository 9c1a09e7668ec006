-- From here on, runners compress `journal.entries` and `frames.lines`, as newtinfra.postgres.compression describes.
-- Rows that are already there stay plain. An older gateway cannot read the new ones, so it must stand aside.

-- A turn's record is very repetitive, and it is kept for good. Postgres compresses it, so that SQL can still read it.
ALTER TABLE turns ALTER record SET STORAGE MAIN, RESET (toast_tuple_target);

-- lz4 is several times as fast as the default method, and every claim reads the live history.
DO $$ BEGIN
    ALTER TABLE turns ALTER record SET COMPRESSION lz4;
    ALTER TABLE history ALTER body SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;  -- This server was built without lz4, so it keeps its default.
END $$;
