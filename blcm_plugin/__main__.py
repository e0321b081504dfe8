"""`python -m blcm_plugin` runs the `blcm` command."""

from .cli.commands import main

if __name__ == "__main__":
    main()
