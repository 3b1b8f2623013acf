"""A record's home in the scene: its exact JSON in a text node. Tables lose digits when saved, so they only display."""

import json
from dataclasses import asdict

import slicer

from USRegQALib.errors import InputError
from USRegQALib.records.files import record_text
from USRegQALib.records.record import Record
from USRegQALib.records.signoff import digest
from USRegQALib.scene.choices import Choices
from USRegQALib.scene.nodes.folder import KIND, ResultFolder, text_nodes
from USRegQALib.scene.nodes.mrml import ROLE, Node
from USRegQALib.scene.nodes.snapshot import InputSnapshot

KEPT_COPY = "kept copy"
"""The role of a hidden text node that holds a record as it was signed."""
_SNAPSHOT, _ACTS = "USRegQA.Inputs", "USRegQA.SignOffs"


class SceneResult[Kind: Record](ResultFolder):
    RECORD: type[Kind]

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._text: str | None = None
        self._record: Kind
        self._snapshot: InputSnapshot

    @property
    def record(self) -> Kind:
        self._read()
        return self._record

    @property
    def snapshot(self) -> InputSnapshot:
        """The input nodes as they were when the record was made."""
        self._read()
        return self._snapshot

    def write(self, record: Kind, snapshot: InputSnapshot | None = None) -> None:
        """Without a new `snapshot`, the record is a later state of the one that it replaces."""
        self.keep_copy()
        self.node.SetAttribute(_SNAPSHOT, json.dumps(asdict(snapshot or self.snapshot)))
        self.node.SetText(record_text(record))
        self.keep_copy()

    def keep_copy(self) -> None:
        """Of a signed record, unless each sign-off is in one already. It outlives the result and any change to it."""
        try:
            record = self.record
        except InputError:  # An empty or spoilt text has nothing left to keep.
            return
        # A sign-off counts twice: as an act, which other results may inherit, and with the content that it covers.
        acts = {
            digest({**asdict(each), "covers": covers}) for each in record.sign_offs for covers in (None, each.covers)
        }
        if acts.difference(*(node.GetAttribute(_ACTS).split() for node in text_nodes(KEPT_COPY))):
            copy = slicer.vtkMRMLTextNode()
            copy.SetName(f"{self.name} as signed")
            copy.SetHideFromEditors(True)
            copy.SetForceCreateStorageNode(copy.CreateStorageNodeNever)  # Slicer saves no hidden node's file.
            copy.SetText(self.node.GetText())
            own = {name: self.node.GetAttribute(name) for name in (KIND, _SNAPSHOT)}
            for name, value in {**own, _ACTS: " ".join(sorted(acts)), ROLE: KEPT_COPY}.items():
                copy.SetAttribute(name, value)
            self.node.GetScene().AddNode(copy)

    def choose(self, choices: Choices) -> None:
        """Choose the inputs and settings that made the result."""

    def show(self, choices: Choices) -> None:
        """Put the result into the views."""

    def centre_views(self) -> None:
        """On the target."""

    def hide(self) -> None:
        """Undo `show`."""
        self.withdraw()

    def withdraw(self) -> None:
        """Undo what concerns this result alone, leaving the views to whichever is on show."""
        for model in self.parts("vtkMRMLModelNode"):
            model.SetDisplayVisibility(False)

    def remove(self) -> None:
        self.withdraw()
        super().remove()

    def _read(self) -> None:
        if self._text == (text := self.node.GetText()):
            return
        try:
            stored = dict(json.loads(text))
            if beside := self.node.GetAttribute(_SNAPSHOT):
                snapshot = InputSnapshot(**json.loads(beside))
            else:  # Version 1 had it inside the record.
                snapshot = InputSnapshot(**stored.get("scene", {}), merged_labels=True)
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.name} no longer holds a USRegQA result: its text was changed.") from error
        self._record, self._snapshot, self._text = self.RECORD.from_dict(stored), snapshot, text
