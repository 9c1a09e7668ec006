"""These adapters connect the runner to Postgres, the other services and applications' webhooks."""
