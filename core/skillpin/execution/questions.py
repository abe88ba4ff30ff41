"""The questions that the scheduler itself asks."""

from typing import Any

from skillpin.state import QuestionText


def approval(text: str, inputs: Any) -> QuestionText:
    """Return a yes-or-no question about running something with these inputs.

    Having `inputs` is what makes a question an approval, which a remote caller may not answer unless it is allowed to.
    """
    return {"question": text, "schema": {"type": "boolean"}, "inputs": inputs}
