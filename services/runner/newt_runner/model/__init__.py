"""This package makes a turn's model calls. It records and charges each attempt, and handles refusals."""
