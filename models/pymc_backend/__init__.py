"""Every model as a PyMC graph. Start at `builder.build_graph`."""

from ..jit.caches import import_pytensor

import_pytensor()
