"""Infrastructure for every other package: JIT compilation, threads, progress and errors."""
