from clbench import context
from clbench.baselines.seq_lora import SeqLora


class IncLora(SeqLora):
    """A new adapter for each task, added to the fixed earlier ones (IncLoRA in Wang et al., 2023)."""

    name = "inc-lora"
    label = "IncLoRA"
    resumable = True
    needs_boundaries = True

    def before_training_exp(self) -> None:
        self.grow_to(context(self).task.position + 1)

    def grow_to(self, adapters: int) -> None:
        """All adapters stay active, and only the last trains."""
        lora, names = self.model.encoder.transformer, [str(number) for number in range(adapters)]
        for name in names[len(lora.peft_config) :]:
            lora.peft_config[name] = self.adapter_config()
            lora.inject_adapter(lora.model, name)
        lora.set_adapter(names)
        lora.set_requires_grad(names[:-1], False)

    def state_dict(self) -> dict[str, int]:
        return {"adapters": len(self.model.encoder.transformer.peft_config)}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.grow_to(state["adapters"])
