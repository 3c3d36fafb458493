"""Fitting the host to benchmarks."""
