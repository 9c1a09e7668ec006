"""Generated from proto/ by scripts/stubs. Do not edit."""
