"""What PyInstaller puts into a download. PyInstaller runs this as Python."""

from PyInstaller.building.api import COLLECT, EXE, PYZ
from PyInstaller.building.build_main import Analysis
from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

UNUSED = ["cuda", "curses", "ethash", "readline", "setuptools", "tkinter", "unittest"]
CPP_LIBRARIES = ("libgcc_s.so.1", "libstdc++.so.6")

found = Analysis(
    ["main.py"],
    # Our runtimes and typer's shell detection are imported by name, and cffi's module from C.
    hiddenimports=[
        *collect_submodules("equihash"),
        *collect_submodules("shellingham"),
        "_cffi_backend",
    ],
    datas=collect_data_files("equihash") + copy_metadata("pyopencl"),
    excludes=UNUSED,
)
# Out of the loader's path, for main.py's `load_cpp_libraries`.
binaries = [
    (f"fallback/{name}" if name in CPP_LIBRARIES else name, source, kind)
    for name, source, kind in found.binaries
]
program = EXE(PYZ(found.pure), found.scripts, exclude_binaries=True, name="equihash")
COLLECT(program, binaries, found.datas, name="equihash")
