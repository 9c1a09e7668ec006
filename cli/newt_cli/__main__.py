"""`python -m newt_cli` runs the `newt` command, even where it is not on PATH."""

from newt_cli.main import main

main()
