"""`python -m callwarden` is the `callwarden` command."""

from callwarden.cli._app import main

if __name__ == "__main__":
    main()
