"""Everything that knows the MAML-CL paper: its tables, claims, figures and printed numbers."""
