"""Benchmarks of jaxenc beside its peers: `python -m benchmarks --help`."""
