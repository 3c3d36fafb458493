"""Reproduce "Resource Allocation in HyperX Networks" as a set of ordinary studies."""
