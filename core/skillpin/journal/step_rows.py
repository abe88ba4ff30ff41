"""Converts between a step's record, which the scheduler works on, and its row in the journal."""

from pydantic_core import to_json

from skillpin.journal.blobs import ValueDecoder, encode_value
from skillpin.journal.rows import StepRow, dumps
from skillpin.masking.secrets import Secrets
from skillpin.records import StepRecord
from skillpin.values import from_json


def encode_step(record: StepRecord, secrets: Secrets, blobs: dict[str, bytes]) -> StepRow:
    """Return a step's row, with its secrets masked, and add its large values to `blobs`."""
    inputs = record.given
    inputs_text = record.inputs
    state = record.state
    if secrets.barred:
        if inputs_text and secrets.are_in(inputs_text):
            inputs = secrets.mask(inputs)
            inputs_text = to_json(inputs)
            state = {**record.state_or_empty, "masked": True}
        if state and secrets.are_in(to_json(state)):
            state = secrets.mask(state)
    return StepRow(  # Keywords would take twice as long, for every step.
        record.path,
        record.status,
        record.uses,
        record.digest,
        record.attempts,
        record.started,
        record.ended,
        dumps(record.error) if record.error else None,
        dumps(secrets.mask(record.warnings)) if record.warnings else None,
        dumps(state) if state else None,
        encode_value(inputs, inputs_text, blobs),
        encode_value(record.value, record.outputs, blobs),
    )


def decode_step(row: StepRow, decoder: ValueDecoder | None = None) -> StepRecord:
    """Return the record that a row stands for. Without a `decoder` it has no inputs and no outputs."""
    return StepRecord(
        path=row.path,
        uses=row.uses,
        digest=row.digest,
        started=row.started,
        status=row.status,
        attempts=row.attempts,
        ended=row.ended,
        given=decoder.decode(row.inputs) if decoder else None,
        value=decoder.decode(row.outputs) if decoder else None,
        error=from_json(row.error) if row.error else None,
        warnings=from_json(row.warnings) if row.warnings else [],
        state=from_json(row.state) if row.state else None,
    )
