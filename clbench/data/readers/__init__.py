"""Files become examples: one reader a format, and the scan that holds only labels in memory."""
