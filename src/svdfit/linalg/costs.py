"""What the routes cost, roughly, in time and memory. The rates are those of two current cores."""

from svdfit.linalg.lanczos import block_size
from svdfit.sources import Source
from svdfit.sources.memory import fits_in_memory, require_memory

_SQUARE_BYTES = 8 * 8  # for each cell of the Gram matrix: a direct route holds eight such matrices at its peak
_LARGEST_SPARSE_GRAM = 8_000  # beyond this, factoring takes minutes and iterating seconds


def square_fits(order: int, *, sparse: bool) -> bool:
    return not (sparse and order > _LARGEST_SPARSE_GRAM) and fits_in_memory(_SQUARE_BYTES * order**2)


def require_square(order: int) -> None:
    remedy = "Use method='lsmr' for coefficients, or ask for a few singular values."
    require_memory(_SQUARE_BYTES * order**2, f"Factoring a {order:,} × {order:,} matrix", remedy)


def lsmr_budget(source: Source, order: int) -> int:
    """How many iterations take as long as the Gram route. 0 where trying them is not worth while."""
    if source.density is None or not source.in_memory:
        return 0
    cells = source.density * source.count_rows() * source.n_columns
    product = order * min(3 * source.density, 1 / (60 * source.density))  # sparse, or on dense slabs
    iterations = int((product + order**3 / 40 / cells) / source.n_targets)
    return iterations if iterations >= 20 and cells >= 10**5 else 0


def lanczos_budget(source: Source, order: int, k: int, *, gram_fits: bool) -> tuple[int, bool]:
    """How many products with a vector take as long as the exact route, or 0 where that is the better one.

    Second, whether a float32 Gram matrix is the cheaper way to the products that a search typically takes.
    """
    width = block_size(k, source.density is not None)
    if order < 3 * k + 4 * width or (gram_fits and not source.in_memory):
        return 0, False
    if not gram_fits:
        return 10**6, False
    cells, eigen = max(source.count_rows(), source.n_columns) * order, order**3 / 3e10
    bookkeeping = order * k * 1e-9 + 5e-4 / width
    if source.density is not None:
        exact = cells * order * min(2e-9 * source.density**2, 1e-11) + eigen
        products = int(exact / (cells * source.density / 4e9 + bookkeeping))
        return products if products >= 6 * k + 5 * width else 0, False
    typical, per_cell = 130 + 8 * k, (4 + 40 / width) / 1.5e11
    exact = cells * (order / 9e10 + 1e-9) + eigen
    direct = cells * 4.5e-9 + typical * (cells * per_cell + bookkeeping)
    squared = cells * (order / 1.8e11 + 3e-9) + typical * (order**2 * per_cell / 2 + bookkeeping)
    if exact < 1.1 * min(direct, squared):
        return 0, False
    return int(exact / (cells * per_cell + bookkeeping)), squared < direct
