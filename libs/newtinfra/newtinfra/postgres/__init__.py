"""This package holds the connection pool, migrations, SQL functions and group commit for Postgres."""
