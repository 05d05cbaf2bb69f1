"""Benchmarks of dpzoo, alone and against other samplers. See docs/speed.md."""

import os

# Idle BLAS threads consume CPU time. These variables must be set before NumPy is imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
