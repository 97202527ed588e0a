"""The Gibbs sampler of `BayesianMF`, for the user factors or the item factors."""

from typing import NamedTuple

import numpy as np

from linkmine.runtime.arrays import Float32Array, Float64Array, IndexArray, OffsetArray, as_float32
from linkmine.runtime.jit import inlined, kernel
from linkmine.runtime.parallel import run_chunks, split_by_entries
from linkmine.runtime.random import fill_normal
from linkmine.runtime.simd import (
    VectorCount,
    aligned_zeros,
    dot,
    full,
    get_vector_count,
    load,
    prefetch_row,
    sqrt,
    store,
)
from linkmine.sparse.csr import CSRMatrix

_PREFETCH_DISTANCE = 8
# Over-relaxation (Adler, 1981) keeps the stationary distribution and mixes faster.
_OVER_RELAXATION = np.float32(0.6)
_NOISE_SHAPE = 6.0  # of the gamma prior on each row's noise precision: 12 pseudo-observations
# The prior on each dimension's variance, as pseudo-observations.
_PRIOR_COUNT, _PRIOR_VARIANCE = 50, 0.04


class _Likelihood(NamedTuple):
    """The ratings in CSR form, and the variables on which a row's ratings depend.

    The noise precision of a rating is ``row_precisions[row] * column_precisions[column]``.
    """

    indptr: OffsetArray
    indices: IndexArray
    ratings: Float64Array
    column_vectors: Float32Array
    row_precisions: Float32Array
    column_precisions: Float32Array


class _Prior(NamedTuple):
    """The diagonal normal prior of the vectors."""

    deviations: Float32Array
    """Each vector minus its prior mean. Kernels keep it up to date."""
    precision: Float32Array
    free_mask: Float32Array


class _Buffers(NamedTuple):
    """The per-row arrays of one pass over the vectors."""

    vectors: Float32Array
    noise: Float32Array
    """Standard normal draws."""
    squared_errors: Float64Array
    """Output: each row's sum of squared residuals, weighted by ``column_precisions``."""


class _ImplicitFactors(NamedTuple):
    """The implicit factors of the columns, and the rows of each column in CSR form."""

    indptr: OffsetArray
    indices: IndexArray
    row_scales: Float32Array
    factors: Float32Array
    precision: Float32Array


class FactorSampler:
    """The latent vectors of the rows of ``ratings`` (users or items), and their normal prior.

    A row's prior mean is ``centre`` plus the implicit factors of its rated columns,
    summed and divided by the square root of their number, as in SVD++. The sparsity pattern is
    therefore informative too. Only dimensions where ``free_mask`` is 1 are sampled.
    """

    def __init__(
        self,
        vectors: Float32Array,
        free_mask: Float32Array,
        ratings: CSRMatrix,
        transposed: CSRMatrix,
        rng: np.random.Generator,
    ) -> None:
        dimension = len(free_mask)
        self.vectors = vectors
        self.centre = np.zeros(dimension, np.float32)
        self.precision = np.full(dimension, 1 / _PRIOR_VARIANCE, np.float32)
        self.implicit_factors = aligned_zeros(transposed.n_rows, dimension)
        self.noise_precisions = np.ones(ratings.n_rows, np.float32)
        """Each row's multiplier of the noise precision of its ratings."""
        self._free_mask = free_mask
        self._ratings = ratings
        self._transposed = transposed
        self._rng = rng.spawn(1)[0]
        self._width = get_vector_count(dimension)
        self._implicit_precision = np.full(dimension, 1 / _PRIOR_VARIANCE, np.float32)
        self._deviations = aligned_zeros(*vectors.shape)
        self._deviations[:] = vectors * free_mask
        self._degrees = ratings.degrees()
        self._row_scales = as_float32(self._degrees**-0.5)
        self._squared_errors = np.empty(ratings.n_rows)
        self._noise = aligned_zeros(*vectors.shape)
        self._implicit_noise = aligned_zeros(*self.implicit_factors.shape)

    def draw_vectors(self, other: FactorSampler, noise_precision: float, threads: int) -> float:
        """Sample each row's vector and noise precision. Return the weighted squared error."""
        fill_normal(self._noise, 1, self._rng, threads=threads)
        likelihood = _Likelihood(
            self._ratings.indptr,
            self._ratings.indices,
            self._ratings.values(),
            other.vectors,
            self.noise_precisions * np.float32(noise_precision),
            other.noise_precisions,
        )
        run_chunks(
            _draw_vectors,
            split_by_entries(self._ratings.indptr, cost=8 * len(self._width) ** 2),
            likelihood,
            _Prior(self._deviations, self.precision, self._free_mask),
            _Buffers(self.vectors, self._noise, self._squared_errors),
            self._width,
            threads=threads,
        )
        draws = self._rng.standard_gamma(_NOISE_SHAPE + self._degrees / 2)
        rates = _NOISE_SHAPE + noise_precision * self._squared_errors / 2
        self.noise_precisions = as_float32(draws / rates)
        return float((self.noise_precisions * self._squared_errors).sum())

    def draw_prior(self) -> None:
        """Sample the implicit factors, the centre and the precisions, given the vectors."""
        fill_normal(self._implicit_noise, 1, self._rng, threads=1)
        prior = _Prior(self._deviations, self.precision, self._free_mask)
        implicit = _ImplicitFactors(
            self._transposed.indptr,
            self._transposed.indices,
            self._row_scales,
            self.implicit_factors,
            self._implicit_precision,
        )
        for start, stop in self._transposed.chunks:
            _draw_implicit_factors(start, stop, implicit, prior, self._implicit_noise, self._width)
        row_count = len(self.vectors)
        posterior_precision = self.precision * row_count + 1
        sums = np.einsum("ij->j", self._deviations) + row_count * self.centre
        mean = self.precision * sums / posterior_precision
        noise = self._rng.standard_normal(len(mean)) / np.sqrt(posterior_precision)
        centre = as_float32(mean + noise) * self._free_mask
        self._deviations -= centre - self.centre
        self.centre = centre
        self.precision = self._draw_precision(self._deviations)
        self._implicit_precision = self._draw_precision(self.implicit_factors)

    def _draw_precision(self, values: Float32Array) -> Float32Array:
        """Sample the precision of each zero-mean column from its gamma posterior."""
        sum_of_squares = np.einsum("ij,ij->j", values, values) + _PRIOR_COUNT * _PRIOR_VARIANCE
        return as_float32(self._rng.gamma((_PRIOR_COUNT + len(values)) / 2, 2 / sum_of_squares))


@kernel
def _draw_vectors(
    start: int,
    stop: int,
    likelihood: _Likelihood,
    prior: _Prior,
    buffers: _Buffers,
    width: VectorCount,
) -> None:
    """Sample each coordinate of each row from its normal conditional, with over-relaxation."""
    indptr, indices, ratings, column_vectors, row_precisions, column_precisions = likelihood
    deviations, precision, free_mask = prior
    vectors, noise, squared_errors = buffers
    dimension = len(free_mask)
    gram = np.empty((dimension, dimension), np.float32)
    gradient = np.empty(dimension, np.float32)  # of the log posterior
    for row in range(start, stop):
        row_start = np.uint64(indptr[row])
        row_stop = np.uint64(indptr[row + 1])
        vector = load(vectors, row, width)
        data_gradient = full(0.0, width)
        for entry in range(row_start, row_stop):
            upcoming = min(entry + np.uint64(_PREFETCH_DISTANCE), np.uint64(len(indices) - 1))
            prefetch_row(column_vectors, indices[upcoming], width)
            other = load(column_vectors, indices[entry], width)
            residual = np.float32(ratings[entry]) - dot(vector, other)
            data_gradient += other * (residual * column_precisions[indices[entry]])
        store(
            gradient,
            0,
            data_gradient * row_precisions[row]
            - load(deviations, row, width) * load(precision, 0, width),
        )
        _compute_gram(likelihood, row, gram, width)

        for lane in range(dimension):
            variance = free_mask[lane] / (gram[lane, lane] + precision[lane])
            perturbation = noise[row, lane] * np.sqrt(
                variance * (np.float32(1) - _OVER_RELAXATION * _OVER_RELAXATION)
            )
            step = gradient[lane] * (variance * (np.float32(1) + _OVER_RELAXATION)) + perturbation
            store(gradient, 0, load(gradient, 0, width) - load(gram, lane, width) * step)
            vectors[row, lane] += step
            deviations[row, lane] += step

        vector = load(vectors, row, width)
        squared_error = np.float32(0)
        for entry in range(row_start, row_stop):
            other = load(column_vectors, indices[entry], width)
            residual = np.float32(ratings[entry]) - dot(vector, other)
            squared_error += residual * residual * column_precisions[indices[entry]]
        squared_errors[row] = squared_error


@inlined
def _compute_gram(likelihood: _Likelihood, row: int, out: Float32Array, width: VectorCount) -> None:
    """Fill ``out`` with the precision-weighted Gram matrix of the columns rated in ``row``."""
    indptr, indices, _, vectors, row_precisions, column_precisions = likelihood
    row_start = np.uint64(indptr[row])
    row_stop = np.uint64(indptr[row + 1])
    scale = row_precisions[row]
    for lane in range(0, len(out), 4):  # four rows of ``out`` per pass stay in registers
        sum0 = sum1 = sum2 = sum3 = full(0.0, width)
        for entry in range(row_start, row_stop):
            column = indices[entry]
            weighted = load(vectors, column, width) * column_precisions[column]
            sum0 += weighted * vectors[column, np.uint64(lane)]
            sum1 += weighted * vectors[column, np.uint64(lane + 1)]
            sum2 += weighted * vectors[column, np.uint64(lane + 2)]
            sum3 += weighted * vectors[column, np.uint64(lane + 3)]
        for offset, total in enumerate((sum0, sum1, sum2, sum3)):
            store(out, lane + offset, total * scale)


@kernel
def _draw_implicit_factors(
    start: int,
    stop: int,
    implicit: _ImplicitFactors,
    prior: _Prior,
    noise: Float32Array,
    width: VectorCount,
) -> None:
    """Sample each column's implicit factors in turn, and update the deviations of its rows."""
    indptr, indices, row_scales, factors, _ = implicit
    deviations, _, free_mask = prior
    vector_precision = load(prior.precision, 0, width)
    factor_precision = load(implicit.precision, 0, width)
    for column in range(start, stop):
        column_start = np.uint64(indptr[column])
        column_stop = np.uint64(indptr[column + 1])
        deviation_sum = full(0.0, width)
        squared_scale_sum = np.float32(0)
        for entry in range(column_start, column_stop):
            scale = row_scales[indices[entry]]
            deviation_sum += load(deviations, indices[entry], width) * scale
            squared_scale_sum += scale * scale
        factor = load(factors, column, width)
        posterior_precision = vector_precision * squared_scale_sum + factor_precision
        variance = load(free_mask, 0, width) / posterior_precision
        gradient = vector_precision * deviation_sum - factor_precision * factor
        step = gradient * variance + load(noise, column, width) * sqrt(variance)
        store(factors, column, factor + step)
        for entry in range(column_start, column_stop):
            row = indices[entry]
            store(deviations, row, load(deviations, row, width) - step * row_scales[row])
