"""Files, frames and formulas in; clean NumPy columns out."""
