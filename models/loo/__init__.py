"""The density of one unit's data given the other units' effects, and its use for leave-one-out."""
