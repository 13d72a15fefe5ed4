"""Priors and posteriors, each offering the capabilities that estimators ask for."""
