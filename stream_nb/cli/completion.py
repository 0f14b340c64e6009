"""Completion in bash, which hands over `--format=json` and `host:9092` as three words each."""

from typing import override

from click.shell_completion import BashComplete


class BashCompletion(BashComplete):
    @override
    def get_completion_args(self) -> tuple[list[str], str]:
        pieces, incomplete = super().get_completion_args()
        return _rejoined(pieces), incomplete


def _rejoined(pieces: list[str]) -> list[str]:
    """
    >>> _rejoined("--bootstrap = host : 9092 --where a = b --only =".split())
    ['--bootstrap', 'host:9092', '--where', 'a=b', '--only']
    """
    words, joining = list[str](), False
    for piece in pieces:
        if piece == "=" and words and words[-1].startswith("--"):
            continue
        is_break = piece in ("=", ":")
        if words and (is_break or joining):
            words[-1] += piece
        else:
            words.append(piece)
        joining = is_break
    return words
