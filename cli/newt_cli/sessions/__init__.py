"""These commands inspect sessions, cancel their turns and retry their dead events."""
