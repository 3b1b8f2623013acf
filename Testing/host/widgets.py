"""Stand-ins for the CTK and qMRML widgets that the .ui files name. `uic` sets their properties through the setters."""

import slicer
import vtk
from PyQt5 import QtWidgets
from PyQt5.QtCore import pyqtProperty, pyqtSignal


class qMRMLWidget(QtWidgets.QWidget):
    pass


class ctkPathLineEdit(QtWidgets.QWidget):
    Dirs, Files = 0x001, 0x002
    currentPathChanged, validInputChanged = pyqtSignal(str), pyqtSignal(bool)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._edit, self._filters = QtWidgets.QLineEdit(), self.Dirs | self.Files
        self._edit.textChanged.connect(self._announce)
        self._valid = False
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._edit)
        layout.addWidget(QtWidgets.QToolButton(text="..."))

    def _looks(self, value):
        """Its history and its width are not imitated."""

    setShowHistoryButton = setMinimumContentsLength = _looks

    def _announce(self, path):
        """As in CTK, an empty path is not valid, and is announced only as that."""
        was_valid, self._valid = self._valid, bool(path)
        if path:
            self.currentPathChanged.emit(path)
        if was_valid != self._valid:
            self.validInputChanged.emit(self._valid)

    currentPath = pyqtProperty(str, lambda self: self._edit.text(), lambda self, path: self._edit.setText(path))
    filters = pyqtProperty(int, lambda self: self._filters, lambda self, value: setattr(self, "_filters", value))


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """As the real one, it needs a scene, signals a renaming too, and picks a removed node's neighbour."""

    currentNodeChanged = pyqtSignal(object)

    def __init__(self, parent=None):
        super().__init__(parent, enabled=False)
        self._scene, self._types, self._children, self._attributes, self._none = None, [], True, {}, "None"
        self._combo = QtWidgets.QComboBox(minimumContentsLength=8)
        self._combo.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLength)
        self._combo.currentTextChanged.connect(lambda: self.currentNodeChanged.emit(self.currentNode()))
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._combo)

    def setNodeTypes(self, types):
        assert all(hasattr(slicer, name) for name in types)
        self._types = types

    def setShowChildNodeTypes(self, shown):
        self._children = shown

    def setNoneDisplay(self, text):
        self._none = text

    def setNoneEnabled(self, enabled):
        assert enabled, "a selector without None picks nodes by itself, which this stand-in does not imitate"

    def _menu_entry(self, enabled):
        """The entries that add, remove and rename nodes are not imitated."""

    setAddEnabled = setRemoveEnabled = setRenameEnabled = _menu_entry

    def addAttribute(self, node_type, name, value):
        self._attributes[node_type] = name, value

    def setMRMLScene(self, scene):
        self._scene = scene
        self._combo.clear()
        self._combo.addItem(self._none, "")
        if scene is None:
            return
        self.setEnabled(True)
        scene.AddObserver(scene.NodeAddedEvent, _with_node(self._watch), 10)
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, _with_node(lambda node: self._list(node, False)), -10)
        for node in scene.GetNodes():
            self._watch(node)

    def currentNode(self):
        return self._scene.GetNodeByID(self._combo.currentData()) if self._combo.currentData() else None

    def setCurrentNode(self, node):
        self._combo.setCurrentIndex(max(0, self._combo.findData(node.GetID() if node else "")))

    def _watch(self, node):
        if any(node.IsA(name) if self._children else node.GetClassName() == name for name in self._types):
            node.AddObserver("ModifiedEvent", lambda node, _: self._list(node, bool(node.GetScene())))
            self._list(node, True)

    def _list(self, node, present):
        if self._scene is None:
            return
        name, value = self._attributes.get(node.GetClassName(), ("", None))
        wanted = present and not node.GetHideFromEditors() and (not name or node.GetAttribute(name) == value)
        row = self._combo.findData(node.GetID())
        if wanted and row < 0:
            self._combo.addItem(node.GetName(), node.GetID())
        elif wanted:
            self._combo.setItemText(row, node.GetName())
        elif row > 0:
            self._combo.removeItem(row)


def _with_node(function):
    return vtk.calldata_type(vtk.VTK_OBJECT)(lambda caller, event, node: function(node))
