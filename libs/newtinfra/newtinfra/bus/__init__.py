"""`newtcore.ports.live.Bus` has two adapters: one within a process, and one over NATS."""
