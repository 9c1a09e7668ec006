"""This package holds the rules for the names and types of a session's files."""
