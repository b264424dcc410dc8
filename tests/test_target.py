import pytest

from equihash import InputError, bits_from_target, target_from_bits


@pytest.mark.parametrize(
    ("target", "bits"), [(0x7F, 0x017F0000), (0x80, 0x02008000), (2**256 - 1, 0x2100FFFF)]
)
def test_targets_give_bits_whose_sign_is_clear(target, bits):
    assert bits_from_target(target) == bits


def test_a_target_of_zero_has_bits_without_digits():
    assert bits_from_target(0) & 0xFFFFFF == 0


@pytest.mark.parametrize("target", [-1, 2**256])
def test_targets_outside_256_bits_are_refused(target):
    with pytest.raises(InputError, match="a target is an int from 0"):
        bits_from_target(target)


@pytest.mark.parametrize("bits", [-1, 2**32])
def test_bits_outside_4_bytes_are_refused(bits):
    with pytest.raises(InputError, match="do not fit in 4 bytes"):
        target_from_bits(bits)
