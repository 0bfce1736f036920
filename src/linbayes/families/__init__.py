"""The distributions of a target given its linear predictor, one to a file."""
