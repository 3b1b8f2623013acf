"""Register, assess or commission one pair of images. The other options are those of `register`."""

from collections.abc import Iterable, Mapping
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
from USRegQALib.result import Result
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
    site = read_site(site)
    start = couch.initial if initial is None and couch else initial
    with hashed_models(options) as models:
        found = engine.register(pair.fixed, pair.moving, pair.target, initial=start, **options)
    return pair_record(pair, found.confirming(*confirmed), couch, models, site)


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
    site = read_site(site)
    with hashed_models(options) as models:
        found = engine.assess(pair.fixed, pair.moving, fixed_to_moving, pair.target, **options)
    return pair_record(pair, found.confirming(*confirmed), couch, models, site)


def pair_record(
    pair: ImagePair, found: Result, couch: Couch | None, models: Mapping[str, str], site: SiteSettings
) -> RegistrationRecord:
    """The record of a registration, an assessment or a course's fraction."""
    chart = chart_of(pair) if site.chart_identifiers else {}
    return RegistrationRecord(
        found=found,
        couch=couch,
        provenance=pair.provenance(models),
        site=site.for_a_result,
        chart=chart,
        constancy_objection=constancy_objection(site, pair.moving),
    )


def chart_of(pair: ImagePair) -> dict[str, str]:
    """What the files state of a chart's identifiers. The ID is that of today's scan, where that has one."""
    sources = [image.dicom for image in (pair.moving, pair.fixed) if image.dicom]
    stated = {
        "Patient ID": next(filter(None, (dict(each.patient_and_study).get("PatientID") for each in sources)), None),
        "Scan date": pair.moving.dicom and pair.moving.dicom.acquisition_date,
        "Structure": pair.origin.options.get("segment"),
    }
    return {label: str(value) for label, value in stated.items() if value}


def commission_pair(pair: ImagePair, landmarks: Landmarks | None = None, **options: Any) -> CommissioningRecord:
    """It also takes `commission`'s `protocol`."""
    from USRegQALib.radiotherapy.commissioning.run import commission

    with hashed_models(options) as models:
        found = commission(pair.fixed, pair.moving, pair.target, landmarks, **options)
    return CommissioningRecord(found=found, provenance=with_header_doubts(pair.provenance(models), pair.headers))
