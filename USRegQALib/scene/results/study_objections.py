"""What a study has shown to be wrong with a scan stays with that volume, for every later result of it."""

import json

from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.scene.nodes.mrml import Node

_OBJECTION = "USRegQA.StudyObjection"
"""On today's volume: the objection, under the hash of the voxels that it is about."""


def keep(record: RegistrationRecord, moving: Node, voxel_hash: str) -> None:
    if record.study_objection:
        moving.SetAttribute(_OBJECTION, json.dumps({voxel_hash: record.study_objection}))


def heeding(record: RegistrationRecord, moving: Node, voxel_hash: str) -> RegistrationRecord:
    objection = json.loads(moving.GetAttribute(_OBJECTION) or "{}").get(voxel_hash)
    return record.with_study_objection(objection) if objection else record
