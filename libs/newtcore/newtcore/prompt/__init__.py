"""This package builds what the model reads: messages, the prefix and history."""
