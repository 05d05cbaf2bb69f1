"""The compiled samplers. Kernels take arrays and a Generator, and keep no global state."""
