"""The speed benchmark: a plain loop against the harness."""
