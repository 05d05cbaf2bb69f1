"""The decorators, in a process that has imported nothing else."""

import subprocess
import sys

SCRIPT = """
import collections
import numba
import numpy as np
import dpzoo.models.jit.decorators

State = collections.namedtuple("State", "a b c d", module="dpzoo.models.gibbs")
print(type(numba.typeof(State(*np.zeros((4, 1))))).__name__)
"""


def test_sampler_state_is_passed_by_reference():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True, timeout=120)
    assert output.strip() == "Reference"
