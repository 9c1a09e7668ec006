"""Postgres: the pool, migrations, group commit and the embedded server."""
