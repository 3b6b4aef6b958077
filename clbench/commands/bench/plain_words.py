"""The yardstick for answers in words: a plain `peft` loop, which pads each batch to its longest row."""

import copy
from typing import Any

import torch
from torch import Tensor

from clbench.data.label_spaces import answer_key
from clbench.models.tokenizing import load_tokenizer
from clbench.models.tokens import PADDING
from clbench.models.words.writers import SequenceToSequence, load_writer
from clbench.records.predictions import NO_ANSWER
from clbench.support.errors import InputError
from clbench.training.method.stream import Task
from clbench.training.seeding import derive_seed, seed_globals
from clbench.training.setup import Setup


class PlainAdapter:
    def __init__(self, setup: Setup) -> None:
        from peft import LoraConfig, get_peft_model

        if not isinstance(writer := load_writer(setup.encoder_folder), SequenceToSequence):
            raise InputError("the plain loop for words is written for T5, not for a decoder")
        self.setup, self.tokenizer = setup, load_tokenizer(setup.encoder_folder)
        seed_globals(derive_seed("training", setup.seed))
        config = LoraConfig(r=8, lora_alpha=32, target_modules=["q", "v"])
        self.model: Any = get_peft_model(copy.deepcopy(writer.transformer), config).to(setup.device)
        weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.optimizer = torch.optim.Adam(weights, setup.settings.lr, eps=setup.settings.adam_eps, fused=True)

    def train(self, task: Task) -> None:
        size = self.setup.settings.batch_size
        for x, y in zip(task.x.split(size), task.y.split(size), strict=True):
            names = [self.setup.class_names[label] for label in y.tolist()]
            answers = self.tokenizer(names, padding=True, return_tensors="pt").to(self.setup.device)
            labels = answers.input_ids.masked_fill(answers.attention_mask == 0, -100)
            self.optimizer.zero_grad()
            self.model(**self._inputs(x), labels=labels).loss.backward()
            self.optimizer.step()

    def predict(self, x: Tensor) -> Tensor:
        """Each row's class, or NO_ANSWER."""
        classes = {answer_key(name): number for number, name in enumerate(self.setup.class_names)}
        ends = {"eos_token_id": self.tokenizer.eos_token_id, "pad_token_id": self.tokenizer.pad_token_id}
        texts = []
        for rows in x.split(self.setup.settings.batch_size):
            tokens = self.model.generate(**self._inputs(rows), max_new_tokens=50, use_cache=True, **ends)
            texts += self.tokenizer.batch_decode(tokens, skip_special_tokens=True)
        return torch.tensor([classes.get(answer_key(text), NO_ANSWER) for text in texts])

    def _inputs(self, rows: Tensor) -> dict[str, Tensor]:
        rows = rows[:, : int((rows != PADDING).sum(1).max())].long().to(self.setup.device)
        return {"input_ids": rows.clamp(min=0), "attention_mask": (rows != PADDING).long()}
