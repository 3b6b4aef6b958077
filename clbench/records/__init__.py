"""What is stored: settings, a run's identity, its record, and the folders that hold them."""
