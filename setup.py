"""What pyproject.toml cannot say: the C module, and one wheel for every Python from 3.11."""

from setuptools import setup

setup(
    cffi_modules=["csrc/build_ffi.py:builder"],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
