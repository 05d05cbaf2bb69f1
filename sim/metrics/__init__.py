"""Scoring fits against the truth, and aggregating the scores into performance measures."""
