"""`__all__` is the interface, and the files behind it can move."""

import inspect
import pickle
import traceback
import typing

import pytest

import equihash
from equihash import grind, mining

from .support import run_python

CLASSES = [
    pytest.param(module, value, id=name)
    for module in (equihash, grind, mining)
    for name in module.__all__
    if isinstance(value := getattr(module, name), type)
]


@pytest.mark.parametrize(("module", "kind"), CLASSES)
def test_a_public_class_pickles_by_its_public_name(module, kind):
    stored = pickle.dumps(kind, protocol=0)
    assert stored.startswith(f"c{module.__name__}\n{kind.__name__}\n".encode())
    assert pickle.loads(stored) is kind


@pytest.mark.parametrize(("module", "kind"), CLASSES)
def test_a_public_classs_type_hints_resolve(module, kind):
    """A hint in quotes is looked up in the public module, which lacks the private names."""
    assert typing.get_type_hints(kind).keys() >= inspect.get_annotations(kind).keys()


def test_a_traceback_has_the_public_name_and_the_real_source():
    with pytest.raises(equihash.InputError) as raised:
        equihash.Header(time=-1)
    *_, frame, last = traceback.format_exception(raised.value)
    assert last.startswith("equihash.InputError: time")
    assert frame.splitlines()[1].strip() in inspect.getsource(equihash.Header.__post_init__)


@pytest.mark.parametrize("name", ["genesis", "reference"])
def test_a_public_module_imports_by_its_name(name):
    source = f"import equihash.{name} as a; from equihash import {name} as b; print(a is b)"
    assert run_python(source).stdout == "True\n"


def test_a_former_module_has_only_classes():
    with pytest.raises(ImportError):
        from equihash.solver import solve  # noqa: F401
