"""Deterministic masses of orders and partial orders on conditionally independent variables."""
