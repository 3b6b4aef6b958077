"""What a reader skipped or assumed, counted so that each kind is said once."""

from collections import Counter


class Notes:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_places: dict[str, str] = {}

    def add(self, template: str, place: str = "", count: int = 1) -> None:
        """`{}` in the template stands for the sum of its counts."""
        self._counts[template] += count
        self._first_places.setdefault(template, place)

    def rename(self, path: str, name: str) -> None:
        """Calls a file in the cache by the user's name for it."""
        self._first_places = {kind: place.replace(path, name) for kind, place in self._first_places.items()}

    def lines(self, name: str) -> list[str]:
        """The notes of the source called `name`, which they do not repeat."""
        lines = []
        for template, count in self._counts.items():
            place = self._first_places[template]
            line = template.replace("{}", f"{count:,}")
            first = "first: " if count > 1 else ""
            lines.append(
                line if place in ("", name) else f"{line} ({first}{place.removeprefix(f'{name}, ')})"
            )
        return lines
