"""These modules implement the gateway's stores. Their SQL functions are in newtinfra/postgres/functions/."""
