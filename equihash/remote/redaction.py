"""Keeps a password out of what a server says, in whatever form the server repeats it."""

import base64
import html
import re
from functools import lru_cache

_LONGEST_QUOTE = 300
# A password as short as the usual x is hidden only as a whole word.
_SHORT = 3
_BASE64 = re.compile(r"(?:[A-Za-z0-9+_-]|\\*/){2,}=*")


def redacted(text: object, secret: str | None) -> str:
    """A server's words, cut to a readable length."""
    words = str(text)
    if secret:
        words = words[: 2 * _LONGEST_QUOTE + 50 * len(secret)]
        words = _escaped(secret).sub("***", words)
        words = _BASE64.sub(lambda run: "***" if _encodes(run[0], secret) else run[0], words)
    return words[:_LONGEST_QUOTE]


@lru_cache(maxsize=16)
def _escaped(secret: str) -> re.Pattern[str]:
    """Each character as itself, or as JSON, Python, a URL or HTML would write it."""
    pattern = "".join(f"(?:{'|'.join(_spellings(char))})" for char in secret)
    if len(secret) <= _SHORT:
        return re.compile(rf"(?<!\w){pattern}(?!\w)")
    return re.compile(rf"{pattern}|(?i:{_bytes(secret).hex()})")


def _spellings(char: str) -> list[str]:
    units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    coded = [
        "".join(rf"\\+u{unit}" for unit in units),
        "".join(rf"(?:%|\\+x){byte:02x}" for byte in _bytes(char)),
        rf"\\+x{ord(char):02x}|&#0*{ord(char)};|&#x0*{ord(char):x};",
    ]
    named = {
        html.escape(char),
        ascii(char)[1:-1].lstrip("\\") or char,
        "+" if char == " " else char,
    }
    return [
        *(f"(?i:{form})" for form in coded),
        *(rf"\\{{0,7}}{re.escape(n)}" for n in {char, *named}),
    ]


def _encodes(run: str, secret: str) -> bool:
    """Whether some Base64, which may have other letters stuck before it, holds the secret."""
    digits = run.replace("\\", "").replace("-", "+").replace("_", "/").rstrip("=")
    wanted = _bytes(secret)
    for start in range(4 if len(secret) > _SHORT else 1):
        part = digits[start:]
        decoded = base64.b64decode(part[: len(part) - (len(part) % 4 == 1)] + "==")
        if wanted in decoded if len(secret) > _SHORT else decoded.rpartition(b":")[2] == wanted:
            return True
    return False


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
