"""Naive Bayes and the discriminants: class densities, EM, novelty and calibration."""
