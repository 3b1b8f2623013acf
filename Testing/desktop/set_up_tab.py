"""The controls of the daily path, which must stay in sight and in place."""

from driver import find, in_sight, place

DAILY_PATH = (
    *("fixedSelector", "movingSelector", "targetSelector", "position", "registerButton", "bannerArea"),
    *("correctionArea", "resultPages", "view", "before", "signerName", "approveButton", "reportButton"),
    "signaturesArea",
)
_places = {}


def assert_nothing_moved_or_hidden():
    for name in DAILY_PATH:
        assert in_sight(find(name)), f"{name} is out of sight"
        assert place(find(name)) == _places.setdefault(name, place(find(name))), f"{name} has moved"
    for name in ("banner", "correction"):
        assert in_sight(find(name)), f"{name} needs scrolling"
