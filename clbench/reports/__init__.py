"""Records become statistics, tables and figures. Never imports torch or Avalanche."""
