import pytest


@pytest.mark.parametrize(
    "command",
    [["devices"], ["solve", "--device=opencl:99"], ["solve", "--device=99"]],
    ids=" ".join,
)
def test_a_machine_that_has_opencl_is_not_told_to_get_pocl(cli, opencl, command):
    assert "without a GPU" not in cli(*command).err
