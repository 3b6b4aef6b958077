"""The encoders of an experiment: their public names, their files and how they pool."""

from pathlib import Path

from clbench.models.pooling import Examiner, Traits, resolve_pooling, traits_of
from clbench.models.weights import Weights, fetch_weights, find_weights, public_name
from clbench.records.settings import Settings
from clbench.support.errors import InputError


class Encoders:
    def __init__(self, given: list[str], downloads: bool, examine: Examiner) -> None:
        given = [str(Path(name).expanduser()) if name.startswith("~") else name for name in given]
        self._places = {public_name(name): name for name in given}
        if len(self._places) < len(set(given)):
            raise InputError(
                "two encoder folders have the same name; rename one, so that tables can tell them apart"
            )
        self.names = list(self._places)
        self._downloads, self._examine = downloads, examine
        self._found: dict[str, Weights | None] = {}
        self._fetched: dict[str, Weights] = {}

    def fetch(self, name: str) -> Weights:
        if name not in self._fetched:
            self._found[name] = self._fetched[name] = fetch_weights(self._places.get(name, name))
        return self._fetched[name]

    def find(self, name: str) -> Weights | None:
        """None where they are not here, and nothing may be downloaded."""
        if name not in self._found:
            self._found[name] = find_weights(self._places.get(name, name))
        return self.fetch(name) if self._downloads and name in self.names else self._found[name]

    def traits(self, name: str) -> Traits:
        return traits_of(self.fetch(name), self._examine)

    def pooling(self, settings: Settings) -> str:
        if settings.answers_in == "words":
            return "auto"
        return resolve_pooling(settings, self.fetch(settings.encoder), self._examine)
