"""Replay a job log under each strategy."""
