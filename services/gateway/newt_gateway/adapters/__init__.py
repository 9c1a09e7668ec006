"""These adapters connect the gateway to Postgres, and to applications over HTTP and gRPC."""
