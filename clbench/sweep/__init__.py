"""Which runs are needed, executing them, and the record store."""
