"""Users' text, made safe to show on a terminal."""


def printable(text: object) -> str:
    r"""Text that cannot move the cursor or start an escape sequence.

    >>> print(printable("a\x1b[31m 苹果"))
    a\x1b[31m 苹果
    """
    text = str(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
