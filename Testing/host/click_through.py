"""A user's first five minutes. Run as a script, it takes a module file and has the engine's packages blocked."""

import sys
import tempfile
from pathlib import Path

import numpy as np

BLOCKED = ("numba", "llvmlite", "onnxruntime", "sklearn", "skl2onnx", "matplotlib", "nrrd", "zlib_ng", "imagecodecs")


def click_through(app, folder):
    import slicer

    from host import nodes

    assert not app.find("registerButton").enabled
    app.click("demoButton")
    fixed, moving, target = (app.find(f"{role}Selector").currentNode() for role in ("fixed", "moving", "target"))
    grey = app.views["Yellow"].pixels()
    assert target is not None and grey.std() > 20 and _tint(grey) < 1

    app.click("registerButton")
    assert app.text("registerMessage") == ""
    banner, findings, record = app.text("banner"), app.text("findings"), app.widget.logic.active
    document, to_world = record.node.GetText(), nodes.to_world(moving)
    assert "Accept" in banner and f"{record.result.error_bound_mm:.1f} mm" in banner
    assert f"Calibrated on {record.result.calibration}" in banner
    assert all(f"{abs(mm):.1f} mm" in findings for mm in record.result.shift_lps_mm)
    assert all(reason in findings for reason in record.result.reasons)
    assert moving.GetParentTransformNode() is record.transform and fixed.GetParentTransformNode() is None
    kinds = _kinds_in_folder(app.scene, record)
    assert kinds >= {"Text", "LinearTransform", "Table", "Model", "PlotChart"}

    # Magenta is the plan and green is today, so those two channels show how well the images line up.
    after = {name: view.pixels() for name, view in app.views.items()}
    app.click("before")
    before = {name: view.pixels() for name, view in app.views.items()}
    app.click("after")
    slices = ("Red", "Yellow", "Green")
    assert all(_tint(after[name]) > 5 for name in slices)
    assert sum(_likeness(after[name]) - _likeness(before[name]) for name in slices) > 0.1
    red, green, blue = np.moveaxis(after["3D"].astype(int), -1, 0)
    assert ((np.minimum(red, green) > blue + 40).sum()) > 50, "the yellow arrow is not in the 3D view"

    path = str(Path(folder) / "Prostata ü 前立腺.mrb")
    assert app.scene.WriteToMRB(path)
    app.scene.Clear()
    assert app.text("banner") == "" and app.find("fixedSelector").currentNode() is None
    assert app.views["Yellow"].pixels().max() == 0

    assert app.scene.ReadFromMRB(path)
    assert (app.text("banner"), app.text("findings")) == (banner, findings)
    record, moving = app.widget.logic.active, app.find("movingSelector").currentNode()
    assert record.node.GetText() == document and _kinds_in_folder(app.scene, record) == kinds
    assert app.find("resultSelector").currentNode() is record.node and moving is slicer.util.getNode("Simulated today")
    assert np.allclose(nodes.to_world(moving), to_world, atol=1e-6)
    for name in slices:
        assert np.abs(app.views[name].pixels().astype(int) - after[name]).mean() < 2

    app.click("registerButton")
    assert np.allclose(app.widget.logic.active.result.fixed_to_moving, record.result.fixed_to_moving, atol=1e-3)


def _middle(pixels):
    rows, columns = (slice(length // 4, -length // 4) for length in pixels.shape[:2])
    return pixels[rows, columns].reshape(-1, 3).astype(float)


def _tint(pixels):
    return np.median(np.ptp(_middle(pixels), axis=1))


def _likeness(pixels):
    from scipy.ndimage import gaussian_filter

    values = pixels.astype(float)
    detail = _middle(gaussian_filter(values, (4, 4, 0)) - gaussian_filter(values, (14, 14, 0)))
    return np.corrcoef(detail[:, 2], detail[:, 1])[0, 1]


def _kinds_in_folder(scene, record):
    hierarchy, children = scene.GetSubjectHierarchyNode(), []
    hierarchy.GetItemChildren(hierarchy.GetItemParent(hierarchy.GetItemByDataNode(record.node)), children)
    return {hierarchy.GetItemDataNode(item).GetClassName()[7:-4] for item in children}


if __name__ == "__main__":
    sys.modules.update(dict.fromkeys(BLOCKED))
    from host.application import Application

    application, module = Application(), Path(sys.argv[1])
    loaded = set(sys.modules)
    application.load(module)
    assert set(sys.modules) - loaded == {"USRegQA"}, "start-up imported more than the module file"
    widget = application.enter("USRegQA")
    assert Path(sys.modules["USRegQALib"].__file__).parents[1] in module.parents[:2]
    with tempfile.TemporaryDirectory() as scratch:
        click_through(application, scratch)
    widget.cleanup()
    assert application.faults() == []
    print("clicked through")
