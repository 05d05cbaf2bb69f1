"""Read a network's long, wide or contrast layout into one row per arm."""
