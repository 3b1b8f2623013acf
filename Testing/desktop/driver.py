"""A user's hands and eyes inside desktop Slicer. Only Slicer's own Python imports this."""

import json
import os
import time
import traceback
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import qt
import slicer

SCRATCH = Path(os.environ["USREGQA_SCRATCH"])
WINDOW_PX = (1920, 1016)
"""A screen of 1080 pixels, less a title bar and a task bar."""
HUNG_AFTER_S = 900

user = SimpleNamespace(paths=[], asked=[], opened=[])
"""The answers to file dialogs, and what was asked and opened. Every question gets OK, or its last choice."""
_steps, _state = [], SimpleNamespace(log_rows=0, timer=None)


def step(function):
    _steps.append(function)
    return function


def run():
    """Once Slicer has started. A step fails by raising, by compiling, and on any traceback or VTK warning."""
    qt.QTimer.singleShot(0, _run)


def _run():
    try:
        _take_steps()
    finally:
        slicer.mrmlScene.Clear()
        slicer.app.exit(0)


def _take_steps():
    qt.QApplication.setAttribute(qt.Qt.AA_DontUseNativeDialogs)
    qt.QDesktopServices = SimpleNamespace(openUrl=lambda url: user.opened.append(url.toLocalFile()))
    _state.timer = qt.QTimer()
    _state.timer.connect("timeout()", _answer_dialog)
    _state.timer.start(200)
    slicer.util.mainWindow().setGeometry(0, 0, *WINDOW_PX)
    pause()
    slicer.app.errorLogModel().logEntryGrouping = False
    _state.log_rows, outcomes = slicer.app.errorLogModel().logEntryCount(), {}
    for function in _steps:
        value, faults = None, []
        try:
            value = function()
        except Exception:
            picture = SCRATCH / f"{function.__name__}.png"
            slicer.util.mainWindow().grab().save(str(picture))
            faults.append(f"{traceback.format_exc()}The window then: {picture}")
        faults += _compiled_late()
        outcomes[function.__name__] = {"value": value, "faults": faults + logged_faults()}
        (SCRATCH / "outcomes.json").write_text(json.dumps(outcomes))
    print("The last step is done.", flush=True)


def compiled_at():
    """When the worker last finished warming up. None until it has, since each run installs into a new folder."""
    return max((each.stat().st_mtime for each in (SCRATCH / "extensions").rglob("compiled-*")), default=None)


def _compiled_late():
    ready, kernels = compiled_at(), (SCRATCH / "extensions").rglob("*.nbc")
    return [f"The warm-up left out {each.name}" for each in kernels if ready and each.stat().st_mtime > ready]


def logged_faults():
    """Since the last call."""
    pause()
    log = slicer.app.errorLogModel()
    rows, _state.log_rows = range(_state.log_rows, log.logEntryCount()), log.logEntryCount()
    table = log.sourceModel
    entries = [(*(table.index(row, column).data() for column in (2, 3)), log.logEntryDescription(row)) for row in rows]
    grave = [each for each in entries if each[0] in ("Warning", "Error", "Critical", "Fatal")]
    return [f"{origin}: {text}" for _, origin, text in grave if origin in ("VTK", "Python", "Stream")]


def _answer_dialog():
    dialog = qt.QApplication.activeModalWidget()
    if isinstance(dialog, qt.QFileDialog):
        slicer.util.findChild(dialog, "fileNameEdit").text = str(user.paths.pop(0))
        dialog.accept()
    elif isinstance(dialog, qt.QInputDialog):
        user.asked.append(dialog.labelText())
        dialog.setTextValue(dialog.comboBoxItems()[-1])
        dialog.accept()
    elif dialog is not None and dialog.inherits("QMessageBox"):
        user.asked.append(dialog.text)
        dialog.done(qt.QMessageBox.Ok)


def until(condition):
    deadline = time.monotonic() + HUNG_AFTER_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        slicer.app.processEvents()
        time.sleep(0.002)


def pause(seconds=0.3):
    """Let the window lay itself out and draw. That takes several turns, and on a busy computer one may last seconds."""
    end, turns = time.monotonic() + seconds, count()
    until(lambda: next(turns) >= 8 and time.monotonic() > end)


def open_module():
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    set_theme("Light Slicer")
    slicer.util.selectModule("USRegQA")
    pause(2)


def logic():
    return slicer.util.getModuleLogic("USRegQA")


def finish():
    pause(0.1)
    widget = slicer.modules.USRegQAWidget
    until(lambda: not (widget.logic.workspace.busy or widget.panel.driving))
    pause()


def find(name):
    """After Reload, the old panel is still there, hidden."""
    panels = slicer.util.findChildren(slicer.modules.usregqa.widgetRepresentation(), "jobs")
    return slicer.util.findChild(next(each for each in panels if each.visible).parent(), name)


def text(name):
    return qt.QTextDocumentFragment.fromHtml(find(name).text).toPlainText() if find(name).visible else ""


def turn_to(page):
    tabs = find(page).parent().parent()
    tabs.currentIndex = tabs.indexOf(find(page))
    pause(0.1)


def place(widget):
    corner = widget.mapTo(slicer.util.mainWindow(), qt.QPoint(0, 0))
    return corner.x(), corner.y(), widget.width, widget.height


def in_sight(widget):
    """All of it, with no scrolling."""
    ancestor = widget
    while (ancestor := ancestor.parentWidget()) is not None:
        if not ancestor.rect.contains(qt.QRect(widget.mapTo(ancestor, qt.QPoint(0, 0)), widget.size)):
            return False
    return widget.visible


def click(name, wait=True):
    button = find(name)
    assert button.enabled and in_sight(button), f"{name} cannot be clicked"
    press(button, 10, button.height // 2)
    if wait:
        finish()


def press(widget, x, y, drag_px=0):
    """With `drag_px`, the mouse moves that far to the right before it lets go."""
    left, none, events = qt.Qt.LeftButton, qt.Qt.NoButton, qt.QEvent
    moves = [(events.MouseMove, x, none, none), (events.MouseButtonPress, x, left, left)]
    moves += [(events.MouseMove, x + drag_px, none, left)] * bool(drag_px)
    for kind, at, button, held in (*moves, (events.MouseButtonRelease, x + drag_px, left, none)):
        qt.QApplication.sendEvent(widget, qt.QMouseEvent(kind, qt.QPointF(at, y), button, held, qt.Qt.NoModifier))


def slice_view(name):
    return slicer.app.layoutManager().sliceWidget(name)


def click_at(name, point_ras, drag_px=0):
    view = slice_view(name).sliceView()
    xy_to_ras = slicer.util.arrayFromVTKMatrix(slice_view(name).mrmlSliceNode().GetXYToRAS())
    x, y = np.linalg.solve(xy_to_ras, [*point_ras, 1])[:2].round().astype(int).tolist()
    press(view.VTKWidget(), x, view.height - 1 - y, drag_px)
    pause()


def set_theme(name):
    slicer.app.setStyle(name)
    slicer.app.setPalette(slicer.app.style().standardPalette())
    pause()
    assert (slicer.util.mainWindow().palette.color(qt.QPalette.Window).lightness() < 128) == ("Dark" in name)


def photograph(name, settle=True):
    """The window down to its status bar, without the scene's path."""
    window = slicer.util.mainWindow()
    slicer.util.findChild(window, "DataProbeCollapsibleWidget").text = "Data Probe"
    pause(0.3 * settle)
    slicer.util.forceRenderAllViews()
    picture = window.grab(qt.QRect(0, 0, window.width, window.statusBar().y))
    picture = picture.scaledToWidth(1600, qt.Qt.SmoothTransformation)
    assert picture.save(str(Path(os.environ["USREGQA_PICTURES"], f"{name}.jpg")), "JPEG", 80)
