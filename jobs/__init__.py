"""Example job code. config/ says when each function runs."""
