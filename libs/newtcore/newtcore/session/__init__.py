"""Beside its history, a session keeps these: events, open questions, timers and a little state."""
