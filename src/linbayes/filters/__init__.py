"""Adaptive filters."""

from linbayes.filters.frequency import FrequencyDomainLMS
from linbayes.filters.least_squares import RLS, Kalman
from linbayes.filters.lms import LMS, NLMS, AffineProjection
from linbayes.filters.theory import stable_step, wiener

__all__ = ["LMS", "NLMS", "RLS", "AffineProjection", "FrequencyDomainLMS", "Kalman", "stable_step", "wiener"]
