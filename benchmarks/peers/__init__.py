"""What jaxenc is measured against: NumPy and SciPy code, and scripts that call R packages."""
