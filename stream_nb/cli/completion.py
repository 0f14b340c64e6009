"""Shell completion of `--option=value`, which click's own classes get wrong."""

from typing import Any, override

from click.shell_completion import (
    BashComplete,
    CompletionItem,
    FishComplete,
    ShellComplete,
    ZshComplete,
    add_completion_class,
)


class _Bash(BashComplete):
    """Bash hands over `--format=json` and `host:9092` as three words each."""

    @override
    def get_completion_args(self) -> tuple[list[str], str]:
        pieces, incomplete = super().get_completion_args()
        return _rejoined(pieces), incomplete


class _WholeWord(ShellComplete):
    """Zsh and fish replace the whole word, so a value must keep its option before it."""

    @override
    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem[Any]]:
        items = super().get_completions(args, incomplete)
        option, equals, _ = incomplete.partition("=")
        for item in items:
            if equals and option.startswith("--") and item.type == "plain":
                item.value = f"{option}={item.value}"
        return items


class _Zsh(_WholeWord, ZshComplete):
    pass


class _Fish(_WholeWord, FishComplete):
    pass


def register() -> None:
    for shell in _Bash, _Zsh, _Fish:
        add_completion_class(shell)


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
