"""The models: data, priors and a seed in, posterior draws out."""

__version__ = "0.3.0"
