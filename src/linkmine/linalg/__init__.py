"""Dense and sparse linear algebra, top-k selection and nearest-neighbour kernels."""
