"""The readers of the vector formats that are neither tables nor NumPy files."""

from linkmine.data.vectors import Vectors
from linkmine.io.graphs.matrix_market import load_matrix
from linkmine.io.source import Source
from linkmine.io.vectors.libsvm import read_libsvm
from linkmine.io.vectors.word2vec import read_word2vec
from linkmine.runtime.errors import InputError


def read_vector_format(source: Source, format: str) -> Vectors:
    """Read ``word2vec``, ``libsvm`` or ``mtx``."""
    if format == "word2vec":
        return read_word2vec(source)
    if format == "libsvm":
        return read_libsvm(source)
    if format == "mtx":
        return Vectors.from_array(load_matrix(source)[0], origin=source.name)
    raise InputError(f"{source.name} is in the format {format!r}, which does not hold vectors")
