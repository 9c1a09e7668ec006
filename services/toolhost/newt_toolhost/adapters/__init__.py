"""What touches the outside: HTTP, child processes and gRPC."""
