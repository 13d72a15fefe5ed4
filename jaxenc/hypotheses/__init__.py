"""The hypothesis language: from text to regions of the parameter space."""
