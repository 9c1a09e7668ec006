"""Calls to both kinds of provider: context providers and models."""
