"""Fixtures for tests of the module. Load them with `pytest_plugins = ["host.fixtures"]`."""

import os
import sys
from ctypes.util import find_library
from functools import cache
from pathlib import Path

import pytest

MODULE = Path(__file__).parents[2] / "USRegQA" / "USRegQA.py"


@pytest.fixture(scope="session")
def application():
    """The host with the module open. One worker serves every test, as it serves a user's whole day."""
    try:
        if sys.platform == "linux" and not any(map(find_library, ("EGL", "OSMesa"))):
            raise ImportError("neither EGL nor OSMesa is installed")
        from host.application import Application
    except ImportError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"Slicer's views or Qt 5 cannot run: {error}")
    app = Application()
    app.load(MODULE)
    app.enter("USRegQA")
    assert app.faults() == []
    yield app
    app.widget.cleanup()


@pytest.fixture
def app(application):
    """An empty scene. The test fails on any exception in a slot or an observer, and on any complaint from VTK."""
    application.faults()  # Tests that use VTK without the host leave their warnings here too.
    yield application
    application.scene.Clear()
    application.settle()
    for record in vars(application.user).values():
        record.clear()
    assert application.faults() == []


@pytest.fixture
def logic(app):
    return app.widget.logic


@pytest.fixture
def pair(app):
    """The simulated demo case as nodes, also chosen in the panel. `case` holds the truth."""
    from host import nodes

    case = _demo_case()
    found = nodes.add_case(case)
    for name, node in zip(("fixed", "moving", "target"), found.nodes, strict=True):
        app.find(f"{name}Selector").setCurrentNode(node)
    app.settle()
    return found


@cache
def _demo_case():
    from USRegQALib.phantom.demo import demo_case

    return demo_case()
