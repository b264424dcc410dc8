"""Text from a file or a server, made safe to show."""


def printable(text: str) -> str:
    """Spells out control characters, so that no file or server can drive the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
