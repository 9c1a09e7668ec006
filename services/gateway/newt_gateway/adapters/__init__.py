"""What the gateway touches: Postgres, and the protocols that applications speak to it."""
