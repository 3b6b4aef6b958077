"""A benchmark file becomes tasks and their samples. Never imports torch."""
