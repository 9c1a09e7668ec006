"""`python -m newt_cli` is `newt`, whatever PATH holds."""

from newt_cli.main import main

main()
