"""The encoders of an experiment: their public names, their files and how they pool."""

from pathlib import Path

from clbench.models.pooling import Examiner, Traits, resolve_pooling, traits_of
from clbench.models.weights import Weights, fetch_pooling_file, fetch_weights, find_weights, public_name
from clbench.records.settings import PROFILES, Settings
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
        self._pooling: dict[tuple[str, bool, str], str] = {}

    def fetch(self, name: str) -> Weights:
        weights = self._found[name] = self._found.get(name) or fetch_weights(self._places.get(name, name))
        return weights

    def find(self, name: str) -> Weights | None:
        """None where they are not here, and nothing may be downloaded."""
        if name not in self._found:
            self._found[name] = find_weights(self._places.get(name, name))
        return self.fetch(name) if self._downloads and name in self.names else self._found[name]

    def traits(self, name: str) -> Traits:
        return traits_of(self.fetch(name), self._examine)

    def pooling(self, settings: Settings) -> str:
        name, _, given = key = settings.encoder, settings.frozen, settings.pooling
        if key not in self._pooling:
            weights = self.fetch(name)
            in_a_profile = any((one["encoder"], one["frozen"]) == key[:2] for one in PROFILES.values())
            if given == "auto" and self._downloads and not in_a_profile:
                fetch_pooling_file(self._places.get(name, name), weights)
            self._pooling[key] = resolve_pooling(settings, weights, self._examine)
        return self._pooling[key]
