"""The parts of benchmark.py and profile_kernels.py."""
