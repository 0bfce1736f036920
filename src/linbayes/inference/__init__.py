"""From rows and a prior to a regression's posterior; Laplace's approximation and curves."""
