"""The treatment room's axes (IEC 61217) for each patient position. Light enough for `--help` to import.

Seen from the foot of the couch, at couch angle 0: +X is right, +Y toward the gantry and +Z up. Rotations are
right-handed and compose as Rz(yaw) Rx(pitch) Ry(roll).
"""

LPS_TO_ROOM = {
    "HFS": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "HFP": ((-1, 0, 0), (0, 0, 1), (0, 1, 0)),
    "FFS": ((-1, 0, 0), (0, 0, -1), (0, -1, 0)),
    "FFP": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
}
POSITIONS = tuple(LPS_TO_ROOM)
DEGREES_OF_FREEDOM = (3, 4, 6)
CONVENTION = "IEC 61217"
FRAME_NOTICE = (
    "Stating the patient's position declares that both images are in the treatment room's frame. "
    "Where their frames differ, give each image's isocentre."
)
ADD_POSITION = "add --position, or a plan that states it"
