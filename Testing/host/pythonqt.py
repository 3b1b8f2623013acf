"""PyQt5 objects as Slicer's PythonQt shows them: properties are attributes, and signals go by their C++ signature."""

import inspect

from PyQt5 import QtCore, QtGui, QtWidgets

# A member that is not listed is an error. Check a new one before adding it: a Qt class's against PythonQt's generated
# wrappers, a ctk or qMRML class's against its header, of which Python sees only properties, slots and Q_INVOKABLEs.
MEMBERS = {
    "QObject": "children objectName",
    # PythonQt replaces QTimer's singleShot property by a static method.
    "QTimer": "interval setSingleShot isActive start stop timeout()",
    "QFile": "exists open",
    "QLayout": "addWidget",
    "QWidget": "enabled visible toolTip styleSheet layout setFocus isAncestorOf",
    "QLabel": "text",
    "QLineEdit": "text placeholderText textChanged(QString)",
    "QAbstractButton": "text checked click clicked() toggled(bool)",
    "QComboBox": "currentIndex currentText count addItem setItemText clear currentIndexChanged(int)",
    "QSpinBox": "value valueChanged(int)",
    "QDoubleSpinBox": "value valueChanged(double)",
    "QProgressBar": "value format",
    "QListWidget": "count currentRow addItems clear clearSelection selectedItems itemSelectionChanged()",
    "QTabWidget": "count currentIndex indexOf widget",
    "QAbstractSlider": "value valueChanged(int)",
    "QAbstractScrollArea": "verticalScrollBar",
    "ctkPathLineEdit": "currentPath filters currentPathChanged(QString) validInputChanged(bool)",
    "qMRMLNodeComboBox": "setMRMLScene currentNode setCurrentNode addAttribute currentNodeChanged(vtkMRMLNode*)",
}


class Wrapper:
    def __init__(self, target):
        members = [name for kind in type(target).__mro__ for name in MEMBERS.get(kind.__name__, "").split()]
        self.__dict__.update(_target=target, _members=members)

    @property
    def name(self):
        return self._target.objectName()

    def connect(self, signature, slot):
        if "(" not in signature or signature not in self._members:
            raise AttributeError(f"{type(self._target).__name__} has no listed signal {signature}")
        # PythonQt passes a function as many of the signal's arguments as it takes, and any other callable all of them.
        count = signature.count(",") + (not signature.endswith("()"))
        if inspect.isroutine(slot) and not inspect.getfullargspec(slot).varargs:
            count = min(count, len(inspect.signature(slot).parameters))
        getattr(self._target, signature.split("(")[0]).connect(lambda *values: slot(*values[:count]))
        return True

    def __getattr__(self, name):
        if name not in self._members:
            raise AttributeError(f"{type(self._target).__name__}.{name} is not listed in the host's MEMBERS")
        if self._is_property(name):
            return self._target.property(name)
        return lambda *values: wrap(getattr(self._target, name)(*map(unwrap, values)))

    def __setattr__(self, name, value):
        if not (name in self._members and self._is_property(name) and self._target.setProperty(name, value)):
            raise AttributeError(f"{type(self._target).__name__}.{name} cannot be set to {value!r}")

    def _is_property(self, name):
        return self._target.metaObject().indexOfProperty(name) >= 0


def wrap(value):
    if isinstance(value, list):
        return tuple(map(wrap, value))
    return Wrapper(value) if isinstance(value, QtCore.QObject) else value


def unwrap(value):
    return value._target if isinstance(value, Wrapper) else value


def qt_names(user):
    """The contents of the `qt` module. `user` answers the file dialogs and sees what is opened."""
    from PyQt5 import uic

    class QFile(Wrapper):
        ReadOnly = QtCore.QFile.ReadOnly

        def __init__(self, path):
            super().__init__(QtCore.QFile(path))

    class QUiLoader:
        def load(self, file):
            return wrap(uic.loadUi(unwrap(file).fileName()))

    class QFileDialog:
        @staticmethod
        def getSaveFileName(parent, caption, directory, name_filter):
            assert isinstance(unwrap(parent), QtWidgets.QWidget)
            assert all(isinstance(text, str) for text in (caption, directory, name_filter))
            return str(user.paths.pop(0))

        @staticmethod
        def getOpenFileName(parent, caption):
            return QFileDialog.getSaveFileName(parent, caption, "", "")

        getExistingDirectory = getOpenFileName

    class QInputDialog:
        """The user's answer is the number of an entry, or None to cancel."""

        def __init__(self, parent):
            self.setLabelText = user.asked.append

        def setComboBoxItems(self, items):
            self._items = items

        def exec_(self):
            self._chosen = user.answers.pop(0)
            return self._chosen is not None

        def textValue(self):
            return self._items[self._chosen]

    class QDesktopServices:
        @staticmethod
        def openUrl(url):
            user.opened.append(url.toLocalFile())
            return True

    class QApplication:
        @staticmethod
        def beep():
            user.beeps.append(None)

    return {
        "QApplication": QApplication,
        "QDesktopServices": QDesktopServices,
        "QFile": QFile,
        "QFileDialog": QFileDialog,
        "QIcon": QtGui.QIcon,
        "QInputDialog": QInputDialog,
        "QTimer": lambda: wrap(QtCore.QTimer()),
        "QUiLoader": QUiLoader,
        "QUrl": QtCore.QUrl,
    }
