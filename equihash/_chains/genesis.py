"""Each chain's first block, by the hash that its `chainparams` asserts."""

_ZCASH = "00040fe8ec8471911baa1db1266ea15dd06b4a8a5c453883c000b031973dce08"
_ZCASH_TESTNET = "05a60a92d99d85997cce3b87616c089f6124d7342af37106edc76126334a2c38"
_ZCASH_REGTEST = "029f11d80ef9765602235e1bc9727e3eb6ba20839319f761fee920d63401e327"
_ZCLASSIC = "0007104ccda289427919efc39dc9e4d499804b7bebc22df55f8b834301260602"
_KOMODO = "027e3758c3a65b12aa1046462b486d0a63bfa1beae327897f56c5cfb7daaae71"
_SNOWGEM = "00068b35729d9d2b0c294ff1fe9af0094740524311a131de40e7f705e4c29a5b"

# Bitcoin Gold is missing because its first blocks are Bitcoin's.
HASHES: dict[object, str] = {
    **dict.fromkeys(("zcash", "ycash"), _ZCASH),
    **dict.fromkeys(("zcash-testnet", "ycash-testnet"), _ZCASH_TESTNET),
    **dict.fromkeys(("zcash-regtest", "komodo-regtest"), _ZCASH_REGTEST),
    **dict.fromkeys(("zclassic", "horizen", "bitcoin-private"), _ZCLASSIC),
    **dict.fromkeys(("komodo", "pirate", "hush"), _KOMODO),
    **dict.fromkeys(("gemlink", "tent"), _SNOWGEM),
    "bitcoinz": "f499ee3d498b4298ac6a64205b8addb7c43197e2a660229be65db8a4534d75c1",
    "bitcoinz-testnet": "198659d06394e6d6b822495cd03dfe154987b48bfb83c137b18a2c62914b55f4",
    "horizen-regtest": "0da5ee723b7923feb580518541c6f098206330dbc711a6678922c11f2ccf1abb",
    "litecoinz": "0003f52e78c166a7f44506c152f5e1df1577f21cb7062f863dd8f9a47e125ff9",
    "minexcoin": "490a36d9451a55ed197e34aca7414b35d775baa4a8e896f1c577f65ce2d214cb",
    "minexcoin-testnet": "6ef2e897f7acb347086f9860b2ad401f133fe1b103f77de771aac7b5e88cfe70",
    "safecoin": "09f5deffb9c816d82b8f696befa84681509274288c4529f213aeeac57999e8c9",
    "vidulum": "0001d9baed52947276fac344e3a91ec2de0f13495919c53f7316112d8bc5eda8",
    "zclassic-testnet": "03e1c4bb705c871bf9bfda3e74b7f8f86bff267993c215a89d5795e3708e5e1f",
    "zclassic-regtest": "0575f78ee8dc057deee78ef691876e3be29833aaee5e189bb0459c087451305a",
    "zelcash": "00052461a5006c2e3b74ce48992a08695607912d5604c3eb8da25749b0900444",
    "zero": "068cbb5db6bc11be5b93479ea4df41fa7e012e92ca8603c315f9b1a2202205c6",
    "zero-testnet": "09c59b03b8d80af0d0e05737fd3ccbd29cfa389fd17395ae5c99143c9e3ad434",
    "zero-regtest": "0275863eebea76f824674494b7f6a3770ac46c732aaa62b07328feaa9d79798b",
}


def is_known(chain: object, block_hash: str) -> bool:
    """Nodes take their first block by its hash. BitcoinZ's has no solution, and misses its bits."""
    return block_hash == HASHES.get(chain)
