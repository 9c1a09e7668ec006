"""This package holds newt's types, rules and ports. Nothing in it does I/O."""
