"""Validate cells against a `Schema`, and apply its conversions. Nothing here is inferred."""
