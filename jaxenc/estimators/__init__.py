"""Ways to measure the mass of a region under a distribution."""
