"""The `dpzoo` command line: `main` is the entry point."""
