"""Register, assess or commission one pair of images. The other options are those of `register`."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from USRegQALib import engine
from USRegQALib.confirmations import checked_confirmations
from USRegQALib.io.landmarks import Landmarks
from USRegQALib.io.reading import PathLike
from USRegQALib.io.site import SiteSettings, read_site
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.records.commissioning import CommissioningRecord
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.workflows.constancy import constancy_objection
from USRegQALib.workflows.inputs import ImagePair, hashed_models, with_header_doubts


def register_pair(
    pair: ImagePair,
    *,
    couch: Couch | None = None,
    initial: ArrayLike | None = None,
    confirmed: Iterable[str] = (),
    site: SiteSettings | PathLike | None = None,
    **options: Any,
) -> RegistrationRecord:
    """Without an `initial` transform, a couch's two isocentres give the start.

    A treatment plan gives what `couch` leaves out. `confirmed` holds the user's word against the DICOM headers.
    `site` is as for `read_site`.
    """
    couch, confirmed = Couch.completed(couch, pair.headers), checked_confirmations(confirmed)
    objection = constancy_objection(read_site(site), pair.moving)
    start = couch.initial if initial is None and couch else initial
    with hashed_models(options) as models:
        found = engine.register(pair.fixed, pair.moving, pair.target, initial=start, **options)
    return RegistrationRecord(
        found=found.confirming(*confirmed),
        couch=couch,
        constancy_objection=objection,
        provenance=pair.provenance(models),
    )


def assess_pair(
    pair: ImagePair,
    fixed_to_moving: ArrayLike,
    *,
    couch: Couch | None = None,
    confirmed: Iterable[str] = (),
    site: SiteSettings | PathLike | None = None,
    **options: Any,
) -> RegistrationRecord:
    couch, confirmed = Couch.completed(couch, pair.headers), checked_confirmations(confirmed)
    objection = constancy_objection(read_site(site), pair.moving)
    with hashed_models(options) as models:
        found = engine.assess(pair.fixed, pair.moving, fixed_to_moving, pair.target, **options)
    return RegistrationRecord(
        found=found.confirming(*confirmed),
        couch=couch,
        constancy_objection=objection,
        provenance=pair.provenance(models),
    )


def commission_pair(pair: ImagePair, landmarks: Landmarks | None = None, **options: Any) -> CommissioningRecord:
    """It also takes `commission`'s `protocol`."""
    from USRegQALib.radiotherapy.commissioning.run import commission

    with hashed_models(options) as models:
        found = commission(pair.fixed, pair.moving, pair.target, landmarks, **options)
    return CommissioningRecord(found=found, provenance=with_header_doubts(pair.provenance(models), pair.headers))
