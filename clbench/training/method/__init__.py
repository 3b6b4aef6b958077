"""All that a method's author touches. It imports nothing of the run around it."""
