"""Placement through an unmodified Slurm: a topology for a site, and a wrapper for one user."""
