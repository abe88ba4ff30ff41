"""Has a skill grade the results, where no comparison can."""

import skillpin
from skillpin_plugins.evals.cases import Case, Json

_GIVEN = ("inputs", "outputs", "expected")
_CONTRACT = (
    "A judge takes `outputs` and, if it likes, `inputs` and `expected`, each an object. "
    "It gives `ok`, a boolean, and may give a `message`."
)


class Judge:
    """The skill of `--judge`. Creating it raises `CheckError` if the skill cannot serve as one."""

    def __init__(self, project: skillpin.Project, pin: str, *, allow_writes: bool) -> None:
        self.flow = project.flow(pin)
        self._project = project
        self._allow_writes = allow_writes
        if problem := self._broken_contract():
            raise skillpin.CheckError(skillpin.Fault("bad-judge", f"{self.flow.name} {problem}", _CONTRACT))
        if writes := self.flow.check_mock({}, allow_writes=allow_writes):
            hint = "A judge cannot be mocked. Declare its `effects`, or add --allow-writes."
            raise skillpin.CheckError(skillpin.Fault(writes[0].code, writes[0].message, hint))

    async def grade(self, case: Case, outputs: Json) -> skillpin.Run:
        """Run the judge on a result. Raises `CheckError` if that does not fit the judge's inputs."""
        given = dict(zip(_GIVEN, (case.inputs, outputs, case.outputs), strict=True))
        inputs = {name: value for name, value in given.items() if name in self.flow.inputs.names}
        return await self._project.trial(self.flow, inputs, allow_writes=self._allow_writes)

    def _broken_contract(self) -> str | None:
        fields = self.flow.inputs
        if "outputs" not in fields.names:
            return "does not take `outputs`"
        for name in fields.names:
            if name in _GIVEN and _can_never_fit({"type": "object"}, fields.field(name)):
                return f"takes `{name}` as {fields.describe(name)}"
            if name not in _GIVEN and name in fields.required:
                return f"needs the input `{name}`"
        ok = self.flow.outputs.get("ok")
        if ok is None or _can_never_fit({"type": "boolean"}, ok):
            return "gives no boolean `ok`"
        return None


def _can_never_fit(given: Json, wanted: Json) -> bool:
    return any(misfit.extent == "always" for misfit in skillpin.misfits(given, wanted))
