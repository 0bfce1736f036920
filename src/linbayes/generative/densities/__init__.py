"""Class-conditional densities, each built from a summary that adds."""

from linbayes.generative.densities.smoothing import MEstimate

__all__ = ["MEstimate"]
