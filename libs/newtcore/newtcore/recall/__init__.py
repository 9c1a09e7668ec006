"""This package searches a session's whole history. It turns text into terms, and ranks messages by them."""
