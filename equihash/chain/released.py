"""Opens a `HeaderChain` as releases up to 0.3.0 pickled it."""

from typing import Any


class Past(tuple[Any, ...]):
    def __new__(cls, *values: Any) -> "Past":
        return super().__new__(cls, values)


# The stored rules are read and dropped, since the chain's name gives today's.
Adjustment = Pace = Rules = Past


def migrated(state: dict[str, Any]) -> dict[str, Any]:
    """Into format 1. Where no rule needed a history then, the chain builds one from here on."""
    height = state["height"]
    tip = {
        "chain": state["_chain"],
        "next_height": state["_first_height"] if height is None else height + 1,
        "hash": state["_latest_hash"],
        "past": state["_past"],
        "length": state["count"],
        "work": state["work"],
    }
    return {"format": 1, "tip": tip, "checked": state["checked"], "lacked": ()}
