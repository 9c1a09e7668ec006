"""This package serves the event API over gRPC."""
