"""Why a connection could not be made, in the system's words."""

import os
import re


def describe_fault(error: BaseException) -> str:
    """asyncio replaces those words with "Connect call failed", and httpx wraps that again."""
    cause: BaseException | None = error
    while cause:
        # For a host with several addresses, asyncio gives the numbers only as text.
        if found := re.search(r"\[Errno ([0-9]+)\] Connect call failed", str(cause)):
            return f"cannot connect: {os.strerror(int(found[1])).lower()}"
        if isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        else:
            cause = cause.__cause__ or cause.__context__
    return str(error)
