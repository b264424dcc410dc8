from pathlib import Path

from equihash import Chain, Header, HeaderChain, Solver

FILE = """format = 1
name = "mychain"

[[era]]
from = 0
params = [48, 5]
personalization = "MyChain1"
limit = "200f0f0f"
difficulty = { rule = "digishield", spacing = 150, window = 3, damping = 4, bounds = [84, 132] }

[[era]]
from = 20
params = [32, 3]
difficulty = { rule = "lwma", spacing = 60, window = 5 }
"""


def loaded(text=FILE):
    """Through mychain.toml in the working folder."""
    Path("mychain.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Chain.load("mychain.toml")


def mined(chain, count, seconds=50):
    followed, headers, parent = HeaderChain(chain, 0), [], "00" * 32
    for height in range(count):
        time = 1_700_000_000 + seconds * height
        start = Header(previous_hash=parent, time=time, bits=followed.next_bits(time))
        with Solver(chain.params_at(height), device="cpu", threads=1) as solver:
            headers.append(solver.search(start))
        assert followed.append(headers[-1]) == []
        parent = headers[-1].hash
    return headers


def lines(headers):
    return "".join(bytes(header).hex() + "\n" for header in headers)
