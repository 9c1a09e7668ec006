"""The event API over gRPC."""
