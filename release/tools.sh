# shellcheck shell=bash
# Pythons and wheels for Linux and Windows, in a folder that goes when the sourcing script ends.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
scratch=$(mktemp -d)
export WINEPREFIX=$scratch/wine
trap '[[ ! -d $WINEPREFIX ]] || wineserver -k -w || true; rm -rf "$scratch"' EXIT
unset PYTHONPATH PYTHONHOME
export PYTHONNOUSERSITE=1 PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1
python=$scratch/linux/bin/python
mingw=x86_64-w64-mingw32
conda_python=python=3.11 # conda-forge's runs on any glibc from 2.17. Wine 8 runs none after 3.11.

need() {
    for tool; do
        command -v "$tool" > /dev/null && continue
        echo "error: $tool is not installed. docs/install.md lists what a build needs." >&2
        exit 2
    done
}

conda_create() {
    need micromamba
    micromamba create -y -q --override-channels -c conda-forge -p "$scratch/$1" "${@:2}"
}

linux_environment() {
    conda_create linux $conda_python pip wheel libstdcxx
}

windows_environment() {
    conda_create windows $conda_python --platform win-64
    rm -r "$scratch/windows/lib" # pip lands there, and Wine would take it for Lib
}

# Sets `wheel`. It builds in a copy, so that no earlier build's file gets in.
linux_wheel() {
    need gcc
    linux_environment
    mkdir "$scratch/source"
    cp -r "$root"/{LICENSE,README.md,pyproject.toml,*.py,csrc,equihash,kernels,vectors} \
        "$scratch/source"
    LDSHARED="gcc -shared" "$python" -m pip wheel -q --no-deps -w "$scratch/wheels" "$scratch/source"
    wheel=$(echo "$scratch"/wheels/*-linux_*.whl)
}

# After `linux_wheel`, sets `wheel` to a copy with a Windows C module. Clang compiles that module,
# because with MSVC or GCC it would have no AVX lanes.
windows_wheel() {
    windows_environment
    "$python" -m pip install -q cffi setuptools
    "$python" -m wheel unpack -d "$scratch/unpacked" "$wheel" > /dev/null
    (
        package=$(echo "$scratch"/unpacked/*)
        cd "$scratch/source" || exit
        PYTHONPATH=csrc "$python" -c "from build_ffi import builder; builder.emit_c_code('_native.c')"
        clang --target=$mingw -std=c11 -O3 -DMS_WIN64 -I csrc -I ../windows/include \
            -c _native.c csrc/*.c
        rm "$package"/equihash/_native.*
        $mingw-gcc -shared -s ./*.o ../windows/python3.dll -o "$package/equihash/_native.pyd"
        sed -i 's/^\(Tag: .*\)-linux_.*/\1-win_amd64/' "$package"/*.dist-info/WHEEL
        "$python" -m wheel pack -d "$scratch/wheels" "$package"
    ) > /dev/null
    wheel=$(echo "$scratch"/wheels/*-win_amd64.whl)
}

# pip would choose the dependencies by the system that it runs on, where uv takes the one named.
install_for() {
    local system=$1
    shift
    "$python" -m pip install -q --upgrade --target "$scratch/uv" uv
    "$scratch/uv/bin/uv" pip install -q --python "$python" --link-mode copy --only-binary :all: \
        --python-platform "$system" "$@"
}

windows_install() {
    install_for x86_64-pc-windows-msvc --target "$scratch/windows/Lib/site-packages" "$@"
}

start_wine() {
    need wine $mingw-gcc
    # No Mono, Gecko or debugger. Wine's own C library lacks some of numpy's functions.
    # No desktop either: its process outlives the program that starts it, and keeps that program's
    # pipes open, so a test that reads them would wait for ever.
    export WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe,explorer.exe=;ucrtbase=n,b'
    export WINEPATH=$scratch/windows/Library/bin
    mkdir "$WINEPREFIX"
    # These leave processes that would hold a caller's pipe open.
    { wineserver -p && wine winecfg -v win10; } < /dev/null &> /dev/null
    # Modules written in Rust import this function, which Wine 8 has only under an older name.
    local library=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
    printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' > "$scratch/random.def"
    [[ -e $library ]] || $mingw-gcc -shared "$scratch/random.def" -o "$library"
}

# Under Wine, Python takes pipes for its streams, but not files. Wine is stopped afterwards: a
# process whose parent was killed while starting it never runs, and would hold the pipe for ever.
windows_python() {
    (
        trap 'wineserver -k || true' EXIT
        : | wine "$scratch/windows/python.exe" "$@" 2>&1
    ) | cat
}
