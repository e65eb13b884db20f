"""Benchmarks beside the peers: `make bench`. Not part of the installed package."""
