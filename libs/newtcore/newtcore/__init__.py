"""newt's types, rules and ports. Nothing here does I/O."""
