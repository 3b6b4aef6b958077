"""Where a task's files are: on disk, in a download, on the Hub, or generated."""
