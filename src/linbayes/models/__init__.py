"""The estimators: validation and state, no mathematics."""
