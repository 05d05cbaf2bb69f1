"""Compilation with numba: decorators, the disk cache and the compiler pipeline."""
