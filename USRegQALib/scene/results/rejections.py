"""Within a scene, a person's rejection stands for every result of the same images, until someone lifts it."""

from contextlib import suppress

from USRegQALib.errors import InputError
from USRegQALib.scene.choices import VOLUMES
from USRegQALib.scene.nodes.folder import KIND, RECORD, text_nodes
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.results.stored import KEPT_COPY


def spread_rejections() -> None:
    """Call it whenever a result or a sign-off enters the scene. Results that were deleted count too."""
    rejected = [each for each in _registrations(RECORD) + _registrations(KEPT_COPY) if _ever_rejected(each)]
    for stored in _registrations(RECORD) if rejected else ():
        with suppress(InputError):  # A record that cannot be read gives no verdict either.
            heeding = stored.record.heeding(each.record for each in rejected if _same_images(stored, each))
            if heeding is not stored.record:
                stored.write(heeding)


def _registrations(role: str) -> list[SceneRegistration]:
    kind = SceneRegistration.RECORD.KIND
    return [SceneRegistration(node) for node in text_nodes(role) if node.GetAttribute(KIND) == kind]


def _ever_rejected(stored: SceneRegistration) -> bool:
    with suppress(InputError):
        return '"reject"' in stored.node.GetText() and any(each.rejects for each in stored.record.sign_offs)
    return False


def _same_images(first: SceneRegistration, second: SceneRegistration) -> bool:
    """Records of version 1 have no fingerprints, so they go by their voxels' hashes."""
    hashes = [[each.snapshot.hashes.get(role) for role in VOLUMES] for each in (first, second)]
    return (all(hashes[0]) and hashes[0] == hashes[1]) or bool(first.record.same_images(second.record))
