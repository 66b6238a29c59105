"""Copies a product's operands to where a tile can load them as vectors."""

from gc_backend.kernels.job import Operand
from gc_backend.kernels.plan import Plan
from gc_backend.kernels.pointwise import aligned_copy
from gc_backend.kernels.product import Product

#: A copy pays when each of its elements is then used this often, in a product this large.
#: Tensor cores, whose vectors are of 8, gain from it far sooner.
_MIN_USES, _MIN_MULTIPLIES = 384, {4: 2**32, 8: 2**28}
MAX_COPY_BYTES = 2**29


def is_worth_realigning(product: Product, run: int) -> bool:
    """Whether some operands are not vectors of `run` elements, and copying those would pay."""
    uses = {product.a: product.n, product.b: product.m}
    unaligned = [operand for operand in uses if not product.has_vectors(operand, run)]
    multiplies = product.job.size
    return (
        product.k_rank == product.n_rank == 1
        and bool(unaligned)
        and multiplies >= _MIN_MULTIPLIES[run]
        and all(
            uses[operand] >= _MIN_USES
            and multiplies // uses[operand] * operand.dtype.itemsize <= MAX_COPY_BYTES
            for operand in unaligned
        )
    )


def realigned(product: Product, run: int, plan: Plan) -> Product:
    """The same product on operands whose lines are whole vectors, filled up with zeros."""
    job = product.job
    inputs = tuple(
        operand if product.has_vectors(operand, run) else _copy(product, operand, run, plan)
        for operand in job.prologue.inputs
    )
    return product.of_job(job._replace(prologue=job.prologue._replace(inputs=inputs)))


def _copy(product: Product, operand: Operand, run: int, plan: Plan) -> Operand:
    line = product.m_dim if operand == product.a else product.n_dims[0]
    (depth,) = product.k_dims
    dims = [dim for dim in range(product.m_dim) if operand.strides[dim]]
    dims += [line, depth] if product.runs_along_k(operand) else [depth, line]
    return aligned_copy(operand, product.job.shape, dims, run, plan, fill=dims[-1] == depth)
