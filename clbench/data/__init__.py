"""Sources, cleaning and sampling: a benchmark file becomes tasks. Never imports torch."""
