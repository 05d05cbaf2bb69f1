"""The figures of a network, drawn from plain arrays. `..plots` has the public functions."""
