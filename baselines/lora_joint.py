from clbench.baselines.joint import Joint
from clbench.baselines.seq_lora import SeqLora


class LoraJoint(SeqLora, Joint):
    """One adapter, in one pass over all tasks shuffled together: the ceiling of the methods with adapters."""

    name = "lora-joint"
    label = "LoRA-Joint"
    resumable = True
