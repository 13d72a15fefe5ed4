"""From rows to sufficient statistics, parameter names and priors."""
