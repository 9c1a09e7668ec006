"""The store, on Postgres. The functions that it calls are in the migration `0002_gateway.sql`."""
