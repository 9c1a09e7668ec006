"""The three model protocols: prompts to bytes, and bytes to replies. Nothing here does I/O."""
