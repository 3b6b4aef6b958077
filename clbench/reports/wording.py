"""Counts and lists as a caption says them."""

from collections.abc import Sequence


def number_list(numbers: Sequence[int]) -> str:
    """As --orders and --seeds take it."""
    is_range = len(numbers) > 1 and list(numbers) == list(range(numbers[0], numbers[-1] + 1))
    return f"{numbers[0]}-{numbers[-1]}" if is_range else ",".join(map(str, numbers))


def counted(count: int, noun: str) -> str:
    """As in "1 seed" and "5 seeds"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def numbered(noun: str, numbers: Sequence[int]) -> str:
    """As in "order 2" and "orders 1-6"."""
    return f"{noun if len(numbers) == 1 else f'{noun}s'} {number_list(numbers)}"
