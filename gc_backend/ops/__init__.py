"""The NumPy-style functions. gc_backend exports them."""

from gc_backend.ops import operators

operators.install()
