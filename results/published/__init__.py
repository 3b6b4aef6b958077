"""The published runs, which ship in the package as clbench.published."""
