"""Hand-written Numba kernels: arrays and named tuples in, arrays out."""

# Under two names the same kernels would poison Numba's disk cache.
if __name__ != "faultsim.kernels":
    raise ImportError("import this package as faultsim.kernels")
