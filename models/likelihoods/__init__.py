"""The likelihoods: what a row's data say about its linear predictor, eta."""
