"""Executing a study's fits, searching for a sample size, and replaying a replicate."""
