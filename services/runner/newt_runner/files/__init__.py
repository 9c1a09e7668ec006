"""This package reads a session's files for its turns."""
