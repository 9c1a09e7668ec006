"""Fill a database with copies of a real session, which is far quicker than running their turns."""

_TABLES = ("events", "history", "turns", "frames", "approvals")
_COLUMNS = """
SELECT attname FROM pg_attribute
WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped AND attidentity = ''
"""


async def copy_session(pool, key, total, tenants=0):
    """Add sessions `s1`, `s2`... like the one with that key, until there are `total` such copies.

    They are dealt out to that many tenants, `t0`, `t1`..., or have none.
    """

    async def insert(table, changed, source):
        columns = [row[0] for row in await pool.fetch(_COLUMNS, table)]
        values = ", ".join(changed.get(column, f"seed.{column}") for column in columns)
        await pool.execute(f"INSERT INTO {table} ({', '.join(columns)}) SELECT {values} FROM {source}")

    # A real session's id comes from the clock, so the small ones are free for the copies.
    made = await pool.fetchval("SELECT count(*) FROM sessions WHERE id <= $1", total)
    seed = await pool.fetchval("SELECT id FROM sessions WHERE key = $1", key)
    numbers = f"generate_series({made + 1}, {total}) n"
    for table in _TABLES:
        await insert(table, {"session_id": "n"}, f"{numbers}, {table} seed WHERE session_id = {seed}")
    own = {"id": "n", "key": "'s' || n", "tenant": f"'t' || n % {tenants}" if tenants else "NULL"}
    await insert("sessions", own, f"{numbers}, sessions seed WHERE id = {seed}")
    await pool.execute("VACUUM ANALYZE")  # as autovacuum would have by now
