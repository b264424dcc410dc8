"""`licences.py ENVIRONMENT FOLDER` copies the licence of each package in a conda environment."""

import json
import re
import shutil
import sys
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

# Some packages give their licence only in their description, which METADATA holds.
_LICENCE = re.compile(r"licen[sc]e|copying|notice|-info/METADATA", re.IGNORECASE)


def of_conda(environment: Path) -> Iterator[tuple[str, str, Path, list[Path]]]:
    for path in environment.glob("conda-meta/*.json"):
        package = json.loads(path.read_text(encoding="utf-8"))
        folder = Path(package["extracted_package_dir"])
        files = [path for path in folder.glob("*/licenses/**/*") if path.is_file()]
        yield f"{package['name']} {package['version']}", package["license"], folder, files


def of_pip(environment: Path) -> Iterator[tuple[str, str, Path, list[Path]]]:
    (site,) = {path.resolve() for path in environment.glob("[Ll]ib/**/site-packages")}
    for package in distributions(path=[str(site)]):
        if "conda" in (package.read_text("INSTALLER") or "conda"):
            continue
        about = package.metadata.json
        stated = str(about.get("license_expression") or about.get("license", "see its folder"))
        names = [str(file) for file in package.files or () if file.suffix not in (".py", ".pyc")]
        files = [site / name for name in names if _LICENCE.search(name)]
        yield f"{package.name} {package.version}", stated.splitlines()[0], site, files


def main(environment: Path, folder: Path) -> None:
    folder.mkdir()
    lines = set()
    for name, licence, start, files in (*of_conda(environment), *of_pip(environment)):
        lines.add(f"{name}: {licence}\n")
        for file in files:
            copy = folder / name.split()[0] / file.relative_to(start)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    heading = "This program holds parts of these packages, or was built with them.\n\n"
    index = heading + "".join(sorted(lines, key=str.lower))
    (folder / "INDEX.txt").write_text(index, encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
