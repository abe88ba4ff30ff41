"""Whether a remote's schemas still fit the skill that stands for it."""

from collections.abc import Iterator

import skillpin
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.fields import fields_of
from skillpin_plugins.sdk.remote.settings import Json


def drift(exchange: Exchange, inputs: Json | None, outputs: Json | None) -> list[skillpin.Fault]:
    """Given the schemas that the remote states. What provably breaks a call is an error, and a doubt is a warning."""
    return [
        *(_of_inputs(exchange, inputs) if inputs else ()),
        *(_of_outputs(exchange, outputs) if outputs and not exchange.is_mapped else ()),
    ]


def drifted(exchange: Exchange, message: str, at: tuple[str, ...] = (), is_sure: bool = True) -> skillpin.Fault:
    remote = exchange.remote
    hint = f"Bring skill.yaml into line. `skillpin import {remote.kind} {remote.name}` writes what the remote has now."
    message = f"{exchange.skill.pin} {'does' if is_sure else 'may'} not fit {remote}: {message}"
    return exchange.skill.fault("remote-drift", message, hint, at, "error" if is_sure else "warning")


def down(exchange: Exchange, why: str) -> skillpin.Fault:
    """The warning that there was nothing to compare with. It is the same for all skills of a remote, so shown once."""
    remote = exchange.remote
    hint = f"So its skills were not compared with it. Look at `{remote.name}` under `{remote.kind}` in skillpin.yaml."
    return skillpin.Fault("remote-down", why, hint, severity="warning")


def _of_inputs(exchange: Exchange, schema: Json) -> Iterator[skillpin.Fault]:
    ours, theirs = exchange.skill.inputs, fields_of(schema)
    is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    for name in ours.names:
        at, field = ("inputs", name), theirs.pop(exchange.names[name], None)
        if field:
            if field.is_required and name not in ours.required and name not in ours.defaults:
                yield drifted(exchange, f'input "{name}" is optional here, but required there', at)
            for misfit in skillpin.misfits(ours.field(name), field.schema):
                message = f'input "{name}{misfit.path}" is {misfit.given} here, but {misfit.wanted} there'
                yield drifted(exchange, message, at, misfit.extent in ("always", "sometimes"))
        elif is_closed or ("properties" in schema and not schema.get("additionalProperties")):
            yield drifted(exchange, f'it takes no input "{exchange.names[name]}"', at, is_closed)
    for name, field in theirs.items():
        if field.is_required:
            yield drifted(exchange, f'it requires the input "{name}"', ("inputs",))


def _of_outputs(exchange: Exchange, schema: Json) -> Iterator[skillpin.Fault]:
    ours, theirs, as_imported = exchange.skill.outputs, fields_of(schema), fields_of(schema, formats=False)
    for name in ours.names if theirs else ():
        at, remote_name = ("outputs", name), exchange.names[name]
        if remote_name not in theirs:
            is_sure = name in ours.required and not schema.get("additionalProperties")
            yield drifted(exchange, f'it gives no output "{remote_name}"', at, is_sure)
            continue
        field = theirs[remote_name]
        if name in ours.required and not field.is_required:
            # Many remotes call optional whatever has a default, and give it always.
            yield drifted(exchange, f'output "{name}" is required here, but optional there', at, False)
        if skillpin.misfits(as_imported[remote_name].schema, ours.field(name)):
            for misfit in skillpin.misfits(field.schema, ours.field(name)):
                message = f'output "{name}{misfit.path}" is {misfit.wanted} here, but {misfit.given} there'
                yield drifted(exchange, message, at, misfit.extent in ("always", "sometimes"))
