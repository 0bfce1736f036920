"""The parts of a linear predictor: how columns become features, and how coefficients are reported."""
