"""The peers: third-party samplers that dpzoo is benchmarked against, one per module."""
