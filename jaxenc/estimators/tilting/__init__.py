"""Linear constraints on a conditional normal, by minimax tilting (Botev 2017) on a lattice."""
