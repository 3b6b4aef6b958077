"""The closed set of answers: their tokens, and which of them a generated text is."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from clbench.data.label_spaces import answer_key
from clbench.models.tokenizing import load_tokenizer
from clbench.records.predictions import NO_ANSWER
from clbench.support.errors import InputError

# What the losses of torch and transformers leave out.
NO_TOKEN = -100
# As in O-LoRA's code.
_MOST_NEW_TOKENS = 50


class Answers:
    def __init__(self, folder: Path, names: Sequence[str], follow_the_prompt: bool) -> None:
        """A decoder's answers follow the prompt in one text."""
        self._folder, tokenizer = folder, load_tokenizer(folder)
        if tokenizer.eos_token_id is None:
            raise InputError(
                "the model's tokenizer has no token that ends a text, so it cannot end an answer"
            )
        self.end: int = tokenizer.eos_token_id
        spelt = [
            tokenizer(f" {name}", add_special_tokens=False) if follow_the_prompt else tokenizer(name)
            for name in names
        ]
        ids = [[token for token in one["input_ids"] if token != self.end] + [self.end] for one in spelt]
        # A row a class.
        self.tokens = pad_sequence(list(map(torch.tensor, ids)), batch_first=True, padding_value=NO_TOKEN)
        self.most_tokens = max(_MOST_NEW_TOKENS, self.tokens.shape[1])
        self._classes = {answer_key(name): number for number, name in enumerate(names)}
        self._beginnings = {key[:length] for key in self._classes for length in range(len(key) + 1)}
        for number, found in enumerate(self.classes_of(self.tokens).tolist()):
            if found != number:
                raise InputError(
                    f"the model's vocabulary cannot spell the label '{names[number]}'; "
                    "rename the class, or choose another model with --set encoder=NAME"
                )

    def classes_of(self, generated: Tensor) -> Tensor:
        """For each row of tokens, the class that it spells, or NO_ANSWER."""
        return torch.tensor([self._classes.get(key, NO_ANSWER) for key in self._keys(generated)])

    def are_hopeless(self, generated: Tensor) -> Tensor:
        """For each row of tokens, whether no answer begins with it."""
        # A character that lacks its last bytes decodes as U+FFFD.
        keys = [key.rstrip("\ufffd") for key in self._keys(generated)]
        return torch.tensor([key not in self._beginnings for key in keys], device=generated.device)

    def _keys(self, generated: Tensor) -> list[str]:
        rows = [row[: [*row, self.end].index(self.end)] for row in generated.tolist()]
        decode = load_tokenizer(self._folder).decode
        return [answer_key(decode(row, skip_special_tokens=True)) for row in rows]
