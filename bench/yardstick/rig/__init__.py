"""Starts each system, drives it, and checks and measures its work."""
