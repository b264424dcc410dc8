"""How to get what is missing."""

FOR_A_GPU = (
    "To use a GPU, install its driver with the OpenCL part, from NVIDIA, AMD, Intel or Mesa. "
    "A Mac needs macOS 11 or newer, outside any virtual machine."
)


def for_extra(extra: str) -> str:
    """What to do, as the end of a sentence."""
    return f'install the Python package with its {extra} extra (see "Extras" in docs/install.md)'
