"""The rows of a model: their units, and their random and fixed terms."""
