"""Finding methods, fingerprinting their code and describing their settings."""
