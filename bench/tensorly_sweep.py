"""Usage: tensorly_sweep.py RANK SIZE... Prints the seconds that TensorLy takes for a sweep."""
import sys
import time

import numpy
from tensorly.decomposition import parafac

rank, *shape = map(int, sys.argv[1:])
tensor = numpy.random.default_rng(1).standard_normal(shape)


def time_sweeps(sweeps):
    start = time.perf_counter()
    parafac(tensor, rank, n_iter_max=sweeps, init="random", tol=0)
    return time.perf_counter() - start


print((min(time_sweeps(7) for _ in range(3)) - min(time_sweeps(1) for _ in range(3))) / 6)
