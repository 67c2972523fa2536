"""Spends its time in BLAS and LAPACK kernels."""

import importlib

numpy = importlib.import_module("numpy")
matrix = numpy.random.default_rng(1).random((600, 600))
for _ in range(60):
    numpy.linalg.solve(matrix @ matrix, matrix)
