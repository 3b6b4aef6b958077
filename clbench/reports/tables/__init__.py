"""Tables that suit any benchmark, and the formats that they are written in."""
