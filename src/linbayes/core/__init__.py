"""Errors, the Gaussian, summaries, threads and compilation."""
