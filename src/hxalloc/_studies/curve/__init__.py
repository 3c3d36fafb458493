"""Latency and throughput against load: the search for the knee, its result and its report."""
