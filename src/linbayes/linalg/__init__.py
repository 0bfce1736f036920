"""Products of rows with coefficients, triangular factors, cubature and conjugate gradients."""
