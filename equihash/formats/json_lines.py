"""Finds where a JSON object ends, so that a broken one does not take its neighbours with it."""

import json
import re

from ..errors import InputError
from .entry import MAX_CHARACTERS, MAX_NESTING, Entry

_TOKEN = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|[][{}]')
_LINE_OF_HEX = re.compile(r"(?:0[xX])?[0-9a-fA-F]{64}")


class OpenObject:
    """An object whose closing brace has not been read yet."""

    def __init__(self, line: int) -> None:
        self.line = line
        self._parts: list[str] = []
        self._length = 0
        self._open: list[str] = []

    def feed(self, line: str, start: int) -> int | None:
        """Takes the object's share of `line`, and returns where it ends, if it does."""
        end = None
        for token in _TOKEN.finditer(line, start):
            bracket = line[token.start()]
            if bracket in "{[":
                self._open.append(bracket)
                if len(self._open) > MAX_NESTING:
                    raise InputError(f"the JSON nests more than {MAX_NESTING} deep")
            elif bracket in "}]":
                self._open.pop()
                if not self._open:
                    end = token.end()
                    break
        self._parts.append(line[start:end])
        self._length += len(self._parts[-1])
        if self._length > MAX_CHARACTERS:
            raise InputError(f"the JSON object is longer than {MAX_CHARACTERS:,} characters")
        return end

    def is_cut_off_by(self, line: str) -> bool:
        """Whether `line` starts a new record. Inside an object, a brace is indented or listed."""
        listed = self._open[-1] == "[" and self._parts[0].strip() == "{"
        return (line.startswith("{") and not listed) or _LINE_OF_HEX.match(line) is not None

    def parse(self) -> Entry:
        try:
            return Entry(self.line, json.loads("".join(self._parts)))
        except json.JSONDecodeError as error:
            if self._open:
                return Entry(self.line, InputError("the JSON object is cut short"))
            return Entry(self.line + error.lineno - 1, InputError(f"bad JSON: {error.msg}"))
        except ValueError:
            return Entry(self.line, InputError("bad JSON: a number has thousands of digits"))
