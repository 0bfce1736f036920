"""From probabilities to actions, and measures of both."""
