"""The application: a scene with its logics and views, the modules that slicer-core lacks, and a module loader."""

import argparse
import importlib.metadata
import importlib.util
import os
import re
import subprocess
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


class Application:
    """One a process. `user` holds the answers to dialogs, and what was asked, opened and installed."""

    def __init__(self):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
        self.qt = QtWidgets.QApplication(["host"])
        QtCore.qInstallMessageHandler(self._note_qt_message)
        self.qt.setStyle("Fusion")
        self.qt.setFont(QtGui.QFont("Liberation Sans", 9))
        self.user = SimpleNamespace(answers=[], paths=[], asked=[], opened=[], installs=[], unavailable=set())
        self.user.beeps = []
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
        """What a label says, without its markup; nothing if it is hidden. Its tab need not be in front."""
        self.settle()
        label = pythonqt.unwrap(self.find(name))
        if label.isHidden():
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
        self.logic.SetSliceLogics(vtk.vtkCollection())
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
        # As that module does, too. What is left unresolved would spoil the next scene that is saved.
        resolve = slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy
        scene.AddObserver(scene.EndCloseEvent, lambda *_: resolve(scene))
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

        def pip_install(arguments, requester=None):
            """Only the packages' records are made. The worker then finds their code where the tests do."""
            options = argparse.ArgumentParser()
            options.add_argument("--target", type=Path, required=True)
            options.add_argument("--only-binary", choices=[":all:"], required=True)
            options.add_argument("--no-warn-conflicts", action="store_true")
            options.add_argument("requirements", nargs="+", type=Requirement)
            given = options.parse_args(arguments)
            user.installs.append([str(each) for each in given.requirements])
            for each in given.requirements:
                if each.name in user.unavailable:
                    raise subprocess.CalledProcessError(1, "pip install")
                _add_record(given.target, each.name)

        def load_requirements(path):
            return [Requirement(line) for line in Path(path).read_text().splitlines() if line and line[0] != "#"]

        settings = Path(self._folder.name, "settings", "Slicer.ini")
        slicer.app = SimpleNamespace(processEvents=self.qt.processEvents, slicerRevisionUserSettingsFilePath=settings)
        slicer.app.sendPostedEvents = self.qt.sendPostedEvents
        self.render_pauses = []
        slicer.app.pauseRender, slicer.app.resumeRender = lambda: self.render_pauses.append(1), self.render_pauses.pop
        slicer.app.testingEnabled, slicer.app.topLevelWidgets = lambda: False, tuple
        os.environ.pop("USREGQA_PACKAGES", None)
        self.packages = settings.with_name("USRegQA-packages-{}.{}".format(*sys.version_info))
        for each in load_requirements(Path(__file__).parents[2] / "Resources" / "requirements.txt"):
            _add_record(self.packages, each.name)
        slicer.dicomDatabase = SimpleNamespace(fileForInstance=lambda uid: self.dicom_files.get(uid, ""))
        self.dicom_files, self.browsers_shown = {}, []
        slicer.modules.sequences.setToolBarActiveBrowserNode = self.browsers_shown.append
        slicer.util.confirmOkCancelDisplay = confirm
        slicer.util.getModuleLogic = lambda name: getattr(slicer.modules, name.lower()).widget.logic
        _module("qt", **pythonqt.qt_names(user))
        _module(
            "ctk",
            ctkPathLineEdit=SimpleNamespace(Dirs=widgets.ctkPathLineEdit.Dirs, Files=widgets.ctkPathLineEdit.Files),
        )
        _module("slicer.i18n", tr=str, translate=lambda context, text: text)
        _module("slicer.packaging", pip_install=pip_install, load_requirements=load_requirements)
        sys.modules["slicer.ScriptedLoadableModule"] = scripted
        for name in ("qMRMLWidget", "qMRMLNodeComboBox", "ctkPathLineEdit"):
            sys.modules[name] = widgets  # uic imports a custom widget from the module named after its header


@vtk.calldata_type(vtk.VTK_OBJECT)
def _remove_item(scene, event, node):
    """As the application's Subject Hierarchy module does for a node that is removed."""
    if not scene.IsClosing() and (item := scene.GetSubjectHierarchyNode().GetItemByDataNode(node)):
        scene.GetSubjectHierarchyNode().RemoveItem(item, False, False)


def _add_record(folder, name):
    """Of the version that the tests run on."""
    version = importlib.metadata.version(name)
    record = folder / f"{re.sub('[-.]', '_', name)}-{version}.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")


def _module(name, **contents):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(contents)
    if name.startswith("slicer."):
        setattr(slicer, name.removeprefix("slicer."), module)
