"""From masses to Bayes factors and model probabilities."""
