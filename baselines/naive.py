from clbench import Strategy


class Naive(Strategy):
    """Plain fine-tuning on each task in turn: the floor (McCloskey and Cohen, 1989)."""

    name = "naive"
    label = "Naive"
    resumable = True
