"""Figures that suit any benchmark."""
