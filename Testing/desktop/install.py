"""Install from file, by the Extensions Manager's own code, into a folder that the user's Slicer never sees."""

import os
import sys

import qt
import slicer

sys.path.insert(0, os.environ["USREGQA_SCRIPTS"])
from driver import SCRATCH, run, step


@step
def install_from_file():
    settings = qt.QSettings(str(SCRATCH / "extensions.ini"), qt.QSettings.IniFormat)
    settings.setValue("Extensions/InstallPath", str(SCRATCH / "extensions"))
    settings.sync()
    (SCRATCH / "extensions").mkdir()
    manager = slicer.qSlicerExtensionsManagerModel()
    manager.extensionsSettingsFilePath, manager.interactive = settings.fileName(), False
    for name in ("slicerRevision", "slicerOs", "slicerArch"):
        setattr(manager, name, getattr(slicer.app.extensionsManagerModel(), name))

    archive = next(SCRATCH.glob("USRegQA-*.zip"))
    assert manager.installExtension(str(archive), False, True)

    assert manager.installedExtensions == ("USRegQA",)
    version = manager.extensionMetadata("USRegQA")["revision"]
    assert version and archive.name.startswith(f"USRegQA-{version}")
    return list(manager.extensionModulePaths("USRegQA"))


run()
