"""Carrying runs out: worker processes, devices and Slurm."""
