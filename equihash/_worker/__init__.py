"""The process that mines on one device. It loads nothing of the miner's networking."""
