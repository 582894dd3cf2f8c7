"""Usage: tensorly_fit.py MODEL FILE RANK SEED SIZE...

Prints the seconds and the relative error of TensorLy's default fit to the doubles in FILE. For
"tucker" the sizes are the dimensions; for "parafac2", the columns and then each slice's rows.
"""
import sys
import time

import numpy
import tensorly
from tensorly.decomposition import parafac2, tucker
from tensorly.parafac2_tensor import parafac2_to_slices

model, path = sys.argv[1:3]
rank, seed, *sizes = map(int, sys.argv[3:])
values = numpy.fromfile(path)

if model == "tucker":
    data = [numpy.ascontiguousarray(values.reshape(sizes, order="F"))]
    start = time.perf_counter()
    fit = tucker(data[0], [rank] * len(sizes))
    seconds = time.perf_counter() - start
    fitted = [tensorly.tucker_to_tensor(fit)]
else:
    columns, *rows = sizes
    parts = numpy.split(values, columns * numpy.cumsum(rows)[:-1])
    data = [numpy.ascontiguousarray(part.reshape(-1, columns, order="F")) for part in parts]
    start = time.perf_counter()
    fit = parafac2(data, rank, random_state=seed)
    seconds = time.perf_counter() - start
    fitted = parafac2_to_slices(fit)

squares = sum(((observed - estimate) ** 2).sum() for observed, estimate in zip(data, fitted))
print(seconds, (squares / (values**2).sum()) ** 0.5)
