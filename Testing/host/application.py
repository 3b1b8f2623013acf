"""The application: a scene with its logics and views, the modules that slicer-core lacks, and a module loader."""

import importlib.metadata
import importlib.util
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path
from types import ModuleType, SimpleNamespace

import slicer
import vtk
from packaging.requirements import Requirement
from PyQt5 import QtCore, QtGui, QtWidgets

from host import pythonqt, scripted, views, widgets

_LOGICS = {
    "Colors": slicer.vtkMRMLColorLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "Sequences": slicer.vtkSlicerSequencesLogic,
    "Plots": slicer.vtkSlicerPlotsLogic,
    "Transforms": slicer.vtkSlicerTransformLogic,
    "Cameras": slicer.vtkSlicerCamerasModuleLogic,
    "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic,
}
_DARK = {"Window": "#323232", "Base": "#1e1e1e", "Button": "#3c3c3c"}


class Application:
    """One a process. `user` holds the answers to dialogs, and what was asked, opened and installed."""

    def __init__(self):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
        self.qt = QtWidgets.QApplication(["host"])
        QtCore.qInstallMessageHandler(self._note_qt_message)
        self.qt.setStyle("Fusion")
        self.qt.setFont(QtGui.QFont("Liberation Sans", 9))
        self.user = SimpleNamespace(answers=[], paths=[], asked=[], opened=[], installs=[], missing=set())
        self._faults, self._output = [], vtk.vtkStringOutputWindow()
        self._folder = tempfile.TemporaryDirectory()
        sys.excepthook = self._note_fault
        self._make_scene()
        self._add_modules()
        self.faults()

    def load(self, path):
        """Load a module file as Slicer's start-up does, with only its own folder added to the path."""
        path = Path(path)
        sys.path.append(str(path.parent))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        source = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(source)
        module = scripted.Module()
        module.path = str(path)
        setattr(slicer.modules, path.stem.lower(), module)
        getattr(source, path.stem)(module)
        return source

    def enter(self, name):
        """Build a loaded module's panel and open it."""
        self.panel = QtWidgets.QWidget()
        QtWidgets.QVBoxLayout(self.panel)
        widget = self.widget = getattr(sys.modules[name], f"{name}Widget")(pythonqt.wrap(self.panel))
        getattr(slicer.modules, name.lower()).widget = widget
        widget.setup()
        self.panel.show()
        widget.enter()
        return widget

    def find(self, name):
        """The panel's one widget of that name."""
        (widget,) = self.panel.findChildren(QtWidgets.QWidget, name)
        return pythonqt.wrap(widget)

    def click(self, name, wait=True):
        """Press a button that must be enabled, and by default wait for the job that it starts."""
        self.settle()
        assert self.find(name).enabled, f"{name} is disabled"
        self.find(name).click()
        if wait:
            self.finish()

    def finish(self):
        self.run_until(lambda: not self.widget.logic.workspace.busy and not self.widget.panel.driving)

    def settle(self):
        self.run_until(lambda: True)

    def text(self, name):
        """What a label says, without its markup; nothing if it is hidden."""
        self.settle()
        label = pythonqt.unwrap(self.find(name))
        if not label.isVisibleTo(self.panel):
            return ""
        rich = label.textFormat() == QtCore.Qt.RichText
        return QtGui.QTextDocumentFragment.fromHtml(label.text()).toPlainText() if rich else label.text()

    def run_until(self, condition, limit_s=600):
        """Run the event loop. The limit only ends a test that would hang."""
        deadline = time.monotonic() + limit_s
        while True:
            self.qt.processEvents()
            if condition():
                return self.qt.processEvents()
            assert time.monotonic() < deadline and not self._faults, self._faults or "the condition never came true"
            time.sleep(0.0005)

    def faults(self):
        """Exceptions in slots and observers, and VTK's errors and warnings, since the last call."""
        messages = [each.strip() for each in self._output.GetOutput().split("\n\n")]
        found, self._faults = self._faults + [each for each in messages if each and not each.startswith("Info:")], []
        self._output = vtk.vtkStringOutputWindow()
        vtk.vtkOutputWindow.SetInstance(self._output)
        return found

    def photograph(self, dark, part=None, width=430):
        """The panel, or the widget named `part`, as a QImage, in a light or a dark palette."""
        palette = self.qt.style().standardPalette()
        if dark:
            palette = QtGui.QPalette(QtGui.QColor(_DARK["Button"]), QtGui.QColor(_DARK["Window"]))
            palette.setColor(QtGui.QPalette.Base, QtGui.QColor(_DARK["Base"]))
            palette.setColor(QtGui.QPalette.PlaceholderText, QtGui.QColor("#909090"))
        self.qt.setPalette(palette)
        for _ in range(3):  # wrapped labels take a few passes to settle
            self.qt.processEvents()
            self.panel.setFixedSize(width, self.panel.layout().totalHeightForWidth(width))
        return (self.panel if part is None else pythonqt.unwrap(self.find(part))).grab().toImage()

    def _note_fault(self, *error):
        self._faults.append("".join(traceback.format_exception(*error)))
        sys.__excepthook__(*error)

    def _note_qt_message(self, kind, context, message):
        if not message.startswith(("This plugin does not support", "QStandardPaths")):  # Both come of having no screen.
            self._faults.append(message)

    def _make_scene(self):
        scene = self.scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(scene)
        self.logic.SetTemporaryPath(self._folder.name)
        scene.SetCacheManager(slicer.vtkCacheManager())
        scene.GetCacheManager().SetRemoteCacheDirectory(self._folder.name)
        scene.SetDataIOManager(slicer.vtkDataIOManager())
        scene.GetDataIOManager().SetCacheManager(scene.GetCacheManager())
        slicer.modules = SimpleNamespace()
        for name, kind in _LOGICS.items():
            logic = kind()
            logic.SetMRMLApplicationLogic(self.logic)
            logic.SetMRMLScene(scene)
            self.logic.SetModuleLogic(name, logic)
            setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, _remove_item, -100)
        planes = {"Red": "Axial", "Yellow": "Sagittal", "Green": "Coronal"}
        self.views = {name: views.SliceView(self.logic, name, plane) for name, plane in planes.items()}
        self.views["3D"] = views.ThreeDView(self.logic)
        self._layout = slicer.vtkMRMLLayoutLogic()
        self._layout.SetMRMLScene(scene)

    def _add_modules(self):
        user = self.user

        def confirm(text, windowTitle=None):
            user.asked.append(text)
            return user.answers.pop(0)

        def pip_check(requirement):
            wanted = Requirement(str(requirement))
            versions = [found.version for found in importlib.metadata.distributions(name=wanted.name)]
            return wanted.name not in user.missing and any(version in wanted.specifier for version in versions)

        def pip_ensure(requirements, constraints=None, requester=None):
            if missing := [each for each in requirements if not pip_check(each)]:
                if not confirm(f"{requester}: install {missing}?"):
                    raise RuntimeError("User declined package installation")
                user.installs.append(([each.name for each in missing], Path(constraints).read_text()))
                user.missing -= {each.name for each in missing}

        def load_requirements(path):
            return [Requirement(line) for line in Path(path).read_text().splitlines() if line and line[0] != "#"]

        slicer.app = SimpleNamespace(processEvents=self.qt.processEvents)
        slicer.dicomDatabase = SimpleNamespace(fileForInstance=lambda uid: self.dicom_files.get(uid, ""))
        self.dicom_files, self.browsers_shown = {}, []
        slicer.modules.sequences.showSequenceBrowser = self.browsers_shown.append
        slicer.util.confirmOkCancelDisplay = confirm
        slicer.util.getModuleLogic = lambda name: getattr(slicer.modules, name.lower()).widget.logic
        _module("qt", **pythonqt.qt_names(user))
        _module("ctk", ctkPathLineEdit=SimpleNamespace(Dirs=widgets.ctkPathLineEdit.Dirs))
        _module("slicer.i18n", tr=str, translate=lambda context, text: text)
        _module("slicer.packaging", pip_check=pip_check, pip_ensure=pip_ensure, load_requirements=load_requirements)
        sys.modules["slicer.ScriptedLoadableModule"] = scripted
        for name in (
            "qMRMLWidget",
            "qMRMLNodeComboBox",
            "ctkCollapsibleButton",
            "ctkCollapsibleGroupBox",
            "ctkPathLineEdit",
        ):
            sys.modules[name] = widgets  # uic imports a custom widget from the module named after its header


@vtk.calldata_type(vtk.VTK_OBJECT)
def _remove_item(scene, event, node):
    """As the application's Subject Hierarchy module does for a node that is removed."""
    if not scene.IsClosing() and (item := scene.GetSubjectHierarchyNode().GetItemByDataNode(node)):
        scene.GetSubjectHierarchyNode().RemoveItem(item, False, False)


def _module(name, **contents):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(contents)
    if name.startswith("slicer."):
        setattr(slicer, name.removeprefix("slicer."), module)
