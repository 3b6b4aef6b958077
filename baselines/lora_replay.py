from clbench.baselines.er import Er
from clbench.baselines.seq_lora import SeqLora


class LoraReplay(SeqLora, Er):
    """One adapter, with every batch joined by one from a small memory."""

    name = "lora-replay"
    label = "LoRA-Replay"
    resumable = True
