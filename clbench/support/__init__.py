"""Plumbing that knows nothing of experiments: errors, files, the console and the machine."""
