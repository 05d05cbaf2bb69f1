"""The commands: each module has a Typer `app`, and imports heavy libraries only when run."""
