"""Write the archive that Slicer's Extensions Manager takes through "Install from file"."""

import argparse
import re
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NAME = "USRegQA"


def shipped_files() -> dict[str, Path]:
    """By their place among Slicer's scripted modules. CMakeLists.txt follows the same rule."""
    found = (path for folder in ("USRegQALib", "Resources") for path in sorted((ROOT / folder).rglob("*")))
    files = {path.relative_to(ROOT).as_posix(): path for path in found if path.is_file()}
    kept = {name: path for name, path in files.items() if not re.search(r"/(__pycache__/|\.)", name)}
    return {f"{NAME}.py": ROOT / NAME / f"{NAME}.py", **kept}


def description() -> str:
    """The .s4ext file, from the settings in CMakeLists.txt."""
    from USRegQALib import __version__

    settings = re.findall(r'^set\(EXTENSION_(\w+) "(.*)"\)$', (ROOT / "CMakeLists.txt").read_text(), re.MULTILINE)
    settings.append(("scmrevision", __version__))  # The Extensions Manager shows this as the version.
    return "".join(f"{key.lower()} {value}\n" for key, value in settings)


def write_archive(folder: Path, slicer_version: str, macos_revision: int | None) -> Path:
    from USRegQALib import __version__
    from USRegQALib.io.atomic import whole_file

    system = "linux-windows" if macos_revision is None else f"macos-{macos_revision}"
    top = f"{NAME}-{__version__}-Slicer-{slicer_version}-{system}"
    inside = top if macos_revision is None else f"{top}/Slicer.app/Contents/Extensions-{macos_revision}/{NAME}"
    with (
        whole_file(folder / f"{top}.zip") as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, path in shipped_files().items():
            archive.write(path, f"{inside}/lib/Slicer-{slicer_version}/qt-scripted-modules/{name}")
        archive.writestr(f"{inside}/share/Slicer-{slicer_version}/{NAME}.s4ext", description())
    return folder / f"{top}.zip"


def main() -> None:
    sys.path.insert(0, str(ROOT))
    from USRegQALib.errors import InputError

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write it into")
    parser.add_argument("--slicer", default="5.12", metavar="X.Y", help="Slicer's version (default: %(default)s)")
    parser.add_argument("--macos-revision", type=int, metavar="N", help="for macOS: slicer.app.revision")
    arguments = parser.parse_args()
    if not re.fullmatch(r"\d+\.\d+", arguments.slicer):
        parser.error("--slicer takes the first two numbers of the version, such as 5.12")
    try:
        print(write_archive(arguments.out, arguments.slicer, arguments.macos_revision))
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
