"""What jaxenc is measured against: code written without it, and scripts that call R packages."""
