"""A case, from the record that scheduled it."""

import json

from twoclocks.cases.case import Case
from twoclocks.ledger.blobs import Blobs
from twoclocks.ledger.sweeps import ScheduledRecord
from twoclocks.sweep.case_images import stored_images


def stored_case(record: ScheduledRecord, blobs: Blobs) -> Case:
    """A unit's case, before the `completed` of its sweep's settings reads its history, turns and tools."""
    return Case(
        record.case_id,
        record.case,
        tuple(json.loads(record.expected)),
        tuple(json.loads(record.tags)),
        f"case {record.case_id}",
        stored_images(record.images, blobs),
    )
