"""The sampler of network meta-analyses. `chain.py` describes a sweep."""
