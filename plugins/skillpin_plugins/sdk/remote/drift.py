"""Finds drift: where a remote's schemas no longer fit the skill that stands for it."""

from collections.abc import Iterator

import skillpin
from skillpin_plugins.sdk.files import has_file
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.fields import fields_of
from skillpin_plugins.sdk.remote.settings import Json

_CERTAIN_EXTENTS = ("always", "sometimes")


def find_drift(exchange: Exchange, inputs: Json | None, outputs: Json | None) -> list[skillpin.Fault]:
    """Compare a skill with the schemas that its remote states.

    What provably breaks a call is an error, and a doubt is a warning.
    """
    faults: list[skillpin.Fault] = []
    if inputs:
        faults += _input_drift(exchange, inputs)
    if outputs and not exchange.is_mapped:
        faults += _output_drift(exchange, outputs)
    return faults


def drift_fault(
    exchange: Exchange, message: str, at: tuple[str, ...] = (), *, is_certain: bool = True
) -> skillpin.Fault:
    """Return a `remote-drift` fault at a path of keys in skill.yaml. It is a warning unless it `is_certain`."""
    remote = exchange.remote
    hint = f"Bring skill.yaml into line. `skillpin import {remote.kind} {remote.name}` writes what the remote has now."
    message = f"{exchange.skill.pin} {'does' if is_certain else 'may'} not fit {remote}: {message}"
    return exchange.skill.fault("remote-drift", message, hint, at, "error" if is_certain else "warning")


def down_warning(exchange: Exchange, cause: str) -> skillpin.Fault:
    """Return the warning that the remote did not answer. It is the same for all its skills, and so is shown once."""
    remote = exchange.remote
    hint = f"So its skills were not compared with it. Look at `{remote.name}` under `{remote.kind}` in skillpin.yaml."
    return skillpin.Fault("remote-down", cause, hint, severity="warning")


def _input_drift(exchange: Exchange, schema: Json) -> Iterator[skillpin.Fault]:
    ours = exchange.skill.inputs
    unmatched = fields_of(schema)
    is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    seems_closed = "properties" in schema and not schema.get("additionalProperties")
    for name in ours.names:
        at = ("inputs", name)
        remote_name = exchange.names[name]
        field = unmatched.pop(remote_name, None)
        if not field:
            if is_closed or seems_closed:
                yield drift_fault(exchange, f'it takes no input "{remote_name}"', at, is_certain=is_closed)
            continue
        if field.is_required and name not in ours.required and name not in ours.defaults:
            yield drift_fault(exchange, f'input "{name}" is optional here, but required there', at)
        if has_file(ours.field(name)):  # It is sent in another form than its schema has.
            continue
        for misfit in skillpin.misfits(ours.field(name), field.schema):
            message = f'input "{name}{misfit.path}" is {misfit.given} here, but {misfit.wanted} there'
            yield drift_fault(exchange, message, at, is_certain=misfit.extent in _CERTAIN_EXTENTS)
    for name, field in unmatched.items():
        if field.is_required:
            yield drift_fault(exchange, f'it requires the input "{name}"', ("inputs",))


def _output_drift(exchange: Exchange, schema: Json) -> Iterator[skillpin.Fault]:
    ours = exchange.skill.outputs
    theirs = fields_of(schema)
    if not theirs:
        return
    as_imported = fields_of(schema, formats=False)
    for name in exchange.output_names:
        at = ("outputs", name)
        remote_name = exchange.names[name]
        if remote_name not in theirs:
            is_certain = name in ours.required and not schema.get("additionalProperties")
            yield drift_fault(exchange, f'it gives no output "{remote_name}"', at, is_certain=is_certain)
            continue
        field = theirs[remote_name]
        if name in ours.required and not field.is_required:
            # Many remotes call optional whatever has a default, and give it always.
            yield drift_fault(exchange, f'output "{name}" is required here, but optional there', at, is_certain=False)
        if has_file(ours.field(name)):
            continue
        # `import` leaves out the formats of outputs, and what it has written must show no drift.
        if skillpin.misfits(as_imported[remote_name].schema, ours.field(name)):
            for misfit in skillpin.misfits(field.schema, ours.field(name)):
                message = f'output "{name}{misfit.path}" is {misfit.wanted} here, but {misfit.given} there'
                yield drift_fault(exchange, message, at, is_certain=misfit.extent in _CERTAIN_EXTENTS)
