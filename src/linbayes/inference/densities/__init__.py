"""Class-conditional densities, each built from a summary that adds."""

from linbayes.inference.densities.smoothing import MEstimate

__all__ = ["MEstimate"]
