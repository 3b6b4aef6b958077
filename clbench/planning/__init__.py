"""From options to the runs that are wanted, and which stored runs are current."""
