"""newt's domain and its ports. Nothing here does I/O."""
