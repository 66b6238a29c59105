"""Fast tensor kernels on any Vulkan device.

__init__.pyi lists the public names. Each loads on first use, which keeps the import quick.
"""

import lazy_loader

from gc_backend import ops  # noqa: F401 (gives Tensor its operators)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
