"""Figures, HTML pages and CSV files."""
