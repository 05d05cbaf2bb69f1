"""The partition of units into clusters, which both samplers share."""
