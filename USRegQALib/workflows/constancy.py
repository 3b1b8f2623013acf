"""Check a phantom against its baseline, and what a site's checks mean for its other results."""

import datetime
import os
from pathlib import Path

from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.io.site import SiteSettings
from USRegQALib.radiotherapy.constancy import history
from USRegQALib.radiotherapy.constancy.protocol import ConstancyProtocol
from USRegQALib.records.constancy import ConstancyRecord
from USRegQALib.records.files import read_as
from USRegQALib.workflows.inputs import ImagePair


def constancy_pair(
    pair: ImagePair, *, protocol: ConstancyProtocol | None = None, date: datetime.date | str | None = None
) -> ConstancyRecord:
    """The baseline is the pair's fixed image. `date` is that of today's scan: by default its header's, or today."""
    from USRegQALib.radiotherapy.constancy.measure import constancy

    today = datetime.date.today()
    try:
        stated = datetime.date.fromisoformat(str(date)[:10]) if date else _scanned(pair.moving)
    except ValueError:
        raise InputError(f"The date must be written as {today}, not {date!r:.40}.") from None
    if stated and stated > today:
        raise InputError(f"The scan is dated {stated}, which is still to come: give its date (--date).")
    if (first := _scanned(pair.fixed)) and (second := _scanned(pair.moving)) and first > second:
        raise InputError(f"The baseline, of {first}, is later than today's scan, of {second}: give the baseline first.")
    found = constancy(pair.fixed, pair.moving, pair.target, protocol=protocol)
    return ConstancyRecord(found=found, date=str(stated or today), provenance=pair.provenance({}))


def constancy_objection(site: SiteSettings, scan: Image | datetime.date | None = None) -> str | None:
    """Why no result may be accepted now, or none from that scan. None too where the site names no constancy folder."""
    if site.constancy_folder is None:
        return None
    folder = Path(site.constancy_folder)
    try:
        record = read_as(ConstancyRecord, folder / ConstancyRecord.FILE)
    except InputError:
        exists = os.path.isdir(folder)  # noqa: PTH112 - Path.is_dir raises where it may not look.
        fault = "holds no check that can be read" if exists else "cannot be found"
        return f'the constancy_folder of the site settings, "{folder}", {fault}'
    return history.objection(record.history, site.constancy_days, datetime.date.today(), _scanned(scan))


def _scanned(scan: Image | datetime.date | None) -> datetime.date | None:
    if isinstance(scan, datetime.date):
        return scan
    return scan.dicom.acquisition_date if isinstance(scan, Image) and scan.dicom else None
