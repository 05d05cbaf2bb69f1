"""Random-effects models with normal or Dirichlet-process effects.

Names load on first use, so that importing dpzoo, and `dpzoo --help`, are quick. They are listed in
`__init__.pyi`.
"""

import lazy_loader

from dpzoo.analysis.messages import format_for_python as _format_for_python
from dpzoo.models.messages import set_formatter as _set_formatter

_set_formatter(_format_for_python)

_load_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    value = _load_attribute(name)
    if callable(value):
        from dpzoo.arguments import add_validation
        from dpzoo.networks import add_network_routing

        value = globals()[name] = add_network_routing(name, add_validation(value))
    return value
