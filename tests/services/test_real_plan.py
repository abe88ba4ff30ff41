"""`plan` against a real model. It is weak, so a clear refusal is as right as a sound flow."""

import pytest

from kit import finish, short_replies

pytestmark = [pytest.mark.services, pytest.mark.long]


def test_a_real_model_gives_a_sound_flow_or_nothing_is_saved(project, local_model):
    project.write("skillpin.yaml", short_replies(local_model))
    process = project.start("plan", "Read a text file and give its text.", "--out", "flows/it.yaml", "--json")
    try:
        process.wait(900)
    finally:
        process.kill()
    done = finish(process)
    assert min(done.json["tokens"].values()) > 0
    if done.code == 0:
        assert [fault for fault in project.check("flows/it.yaml") if fault.severity == "error"] == []
    else:
        assert (done.code, (project.root / "flows").exists()) == (2, False)
        assert done.codes[-1] in ("bad-reply", "bad-draft", "no-skill")
