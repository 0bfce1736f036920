"""Ways to factor a posterior's precision, and the covariances that they give."""
