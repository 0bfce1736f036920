"""The mathematics of the models: priors, likelihoods and posteriors."""
