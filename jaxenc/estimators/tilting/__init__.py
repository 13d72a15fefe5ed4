"""Linear constraints on a conditional normal, by minimax tilting (Botev 2017) and Sobol' points."""
