"""The three ways in: a checkout, the archive and CMake."""

import ast
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from host.click_through import BLOCKED, click_through
from packaging.requirements import Requirement

from USRegQALib import __version__

pytest_plugins = ["host.fixtures"]

ROOT = Path(__file__).parents[2]
MODULES = "lib/Slicer-5.12/qt-scripted-modules"

# Takes the place of Slicer's build tree, and writes down what its two macros are told to install.
RECORDER = """
cmake_minimum_required(VERSION 3.20)
project(Recorder NONE)
macro(project)
endmacro()
macro(find_package)
endmacro()
foreach(name Slicer_USE_FILE Slicer_EXTENSION_GENERATE_CONFIG Slicer_EXTENSION_CPACK)
  set(${name} ${CMAKE_BINARY_DIR}/empty.cmake)
endforeach()
file(TOUCH ${CMAKE_BINARY_DIR}/empty.cmake)
function(record)
  cmake_parse_arguments(MY "WITH_GENERIC_TESTS;NO_INSTALL_SUBDIR" "NAME;TARGET_NAME;DESTINATION_DIR;INSTALL_DIR"
    "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file IN LISTS MY_SCRIPTS MY_RESOURCES)
    file(SHA1 ${CMAKE_CURRENT_SOURCE_DIR}/${file} exists)
    file(APPEND ${CMAKE_BINARY_DIR}/shipped.txt "${file}\\n")
  endforeach()
endfunction()
function(slicerMacroBuildScriptedModule)
  record(${ARGN})
endfunction()
function(ctkMacroCompilePythonScript)
  record(${ARGN})
endfunction()
add_subdirectory(${EXTENSION} extension)
"""


def package(folder, *options):
    command = [sys.executable, ROOT / "Utilities" / "package.py", "--out", folder, *options]
    return zipfile.ZipFile(subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip())


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return package(tmp_path_factory.mktemp("archive"))


def test_a_user_clicks_through_the_checkout(app, tmp_path):
    click_through(app, tmp_path)


def test_a_user_clicks_through_the_unpacked_archive_with_the_engines_packages_blocked(application, archive, tmp_path):
    installed = tmp_path / "Erweiterungen ü 拡張"
    archive.extractall(installed)
    (modules,) = installed.glob(f"*/{MODULES}")
    # Lend it the checkout's compiled kernels, which Numba takes while the sources' dates match.
    for index in (ROOT / "USRegQALib").rglob("*.nb[ic]"):
        (modules / index.parent.relative_to(ROOT)).mkdir(exist_ok=True)
        shutil.copy(index, modules / index.relative_to(ROOT))
    for source in (modules / "USRegQALib").rglob("*.py"):
        shutil.copystat(ROOT / source.relative_to(modules), source)

    command = [sys.executable, "-m", "host.click_through", modules / "USRegQA.py"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "Testing")}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (run.returncode, run.stdout.strip()) == (0, "clicked through"), run.stderr


def test_cmake_ships_exactly_the_files_that_the_archive_does(archive, tmp_path):
    if not shutil.which("cmake"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("cmake is not installed")
    (tmp_path / "CMakeLists.txt").write_text(RECORDER)
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DEXTENSION={ROOT.as_posix()}"], check=True)

    in_archive = {name.split(f"{MODULES}/")[1] for name in archive.namelist() if MODULES in name}
    assert set((tmp_path / "build" / "shipped.txt").read_text().splitlines()) == in_archive
    assert {"USRegQA.py", "USRegQALib/engine.py", "Resources/UI/USRegQA.ui", "Resources/requirements.txt"} < in_archive
    assert not [name for name in in_archive if name.endswith((".pyc", ".nbi", ".nbc"))]


def test_the_archive_is_laid_out_as_the_extensions_manager_expects(archive, tmp_path):
    (top,) = {name.split("/")[0] for name in archive.namelist()}
    description = archive.read(f"{top}/share/Slicer-5.12/USRegQA.s4ext").decode().splitlines()
    assert {"category Registration", f"scmrevision {__version__}"} <= set(description)

    for_macos = package(tmp_path, "--macos-revision", "34045").namelist()
    inside = [name.split("/Slicer.app/Contents/Extensions-34045/USRegQA/")[1] for name in for_macos]
    assert inside == [name.removeprefix(f"{top}/") for name in archive.namelist()]


def test_drag_and_drop_finds_the_module_in_a_checkout():
    assert [path.name for path in (ROOT / "USRegQA").glob("*.py")] == ["USRegQA.py"]
    # Slicer reads the file in the system's encoding, and looks for a class with this bare name as its base.
    tree = ast.parse((ROOT / "USRegQA" / "USRegQA.py").read_text("ascii"))
    (module,) = (node for node in tree.body if getattr(node, "name", "") == "USRegQA")
    assert [base.id for base in module.bases] == ["ScriptedLoadableModule"]


def test_the_self_test_passes(app):
    sys.modules["USRegQA"].USRegQATest().runTest()


def test_slicers_own_process_needs_none_of_the_workers_packages(application):
    """Every import of the scene and the panel is made, also those inside a function, and none may need one."""
    library, statements = ROOT / "USRegQALib", []
    for path in (*library.glob("scene/**/*.py"), *library.glob("panel/**/*.py")):
        if path == library / "scene" / "worker" / "dicom.py":  # Only the worker's tasks import it.
            continue
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        inner = [] if path.parent.name == "worker" else ast.walk(ast.parse(path.read_text("utf-8")))
        statements += [f"import {module}", *(ast.unparse(n) for n in inner if isinstance(n, ast.ImportFrom))]
    start = f"import sys; sys.modules.update(dict.fromkeys({BLOCKED})); from host.application import Application"
    script = "\n".join([start, "app = Application()", *dict.fromkeys(statements)])
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "Testing")}
    run = subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_slicer_is_asked_for_the_same_packages_as_pip_is():
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    engine, training = (
        {line for line in (ROOT / "Resources" / name).read_text().splitlines() if line[0] != "#"}
        for name in ("requirements.txt", "requirements-training.txt")
    )
    # Only NumPy's range is narrower, and it holds Slicer's own version.
    (only_slicer,), (only_pip,) = engine - set(project["dependencies"]), set(project["dependencies"]) - engine
    assert Requirement(only_slicer).name == Requirement(only_pip).name == "numpy"
    slicers = re.search(r"numpy==(.*)", (ROOT / "Testing" / "constraints.txt").read_text())[1]
    assert slicers in Requirement(only_slicer).specifier
    assert training == set(project["optional-dependencies"]["train"])
