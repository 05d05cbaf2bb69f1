"""Replications of the tables and figures of the two papers."""
