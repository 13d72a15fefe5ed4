"""Simulation studies: many data sets for each cell of a grid, in chunks that can be rerun."""
