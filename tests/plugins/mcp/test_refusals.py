"""Calls of an MCP server that refuses them at the level of HTTP."""

import asyncio
import json

import pytest

import skillpin
import tool_server
from mcpkit import by_hand, configure, listening, run

NO_SESSION = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "Bad Request: No valid session ID"}}


class Gateway(tool_server.Tools):
    """A server behind `refuse(method, session)`, which may return the status, the body and the headers of a refusal."""

    def __init__(self):
        super().__init__()
        self.sessions, self.refuse = set(), lambda method, session: None

    def app(self):
        inner = super().app()

        async def app(scope, receive, send):
            if scope.get("method") != "POST":
                return await inner(scope, receive, send)
            unread = [await receive()]
            while unread[-1].get("more_body"):
                unread.append(await receive())
            method = json.loads(b"".join(part["body"] for part in unread)).get("method")
            session = dict(scope["headers"]).get(b"mcp-session-id")
            self.sessions |= {session} - {None}
            if refusal := self.refuse(method, session):
                status, body, headers = refusal
                headers = [(b"content-type", b"application/json"), *headers]
                await send({"type": "http.response.start", "status": status, "headers": headers})
                return await send({"type": "http.response.body", "body": json.dumps(body).encode()})

            async def again():
                return unread.pop(0) if unread else await receive()

            return await inner(scope, again, send)

        return app

    def forget(self, status=400, body=NO_SESSION):
        known = set(self.sessions)
        self.refuse = lambda method, session: (status, body, []) if session in known else None


@pytest.fixture
def web(project):
    by_hand(project, "count")
    with listening(tools=Gateway()) as tools:
        configure(project, url=f"{tools.url}/old")
        yield tools


@pytest.mark.parametrize(("status", "body"), [(400, NO_SESSION), (400, "Invalid session"), (404, NO_SESSION)])
def test_calls_on_a_forgotten_session_go_to_a_new_one_and_run_once(web, status, body):
    async def three(opened):
        return await asyncio.gather(*(opened.run("t/count") for _ in range(3)))

    with skillpin.Project() as opened:
        assert run(opened, "t/count").status == "succeeded"
        web.forget(status, body)
        assert [each.warnings for each in asyncio.run(three(opened))] == [[]] * 3
    assert web.log.count("count") == 4
    assert len(web.sessions) == 2


@pytest.mark.parametrize("then_forgets", [False, True])
def test_a_call_that_may_have_run_before_its_400_is_not_sent_again(web, then_forgets):
    calls = []

    def refuse(method, session):
        if method != "tools/call":
            return None
        calls.append(session)
        web.refuse = lambda method, session: None
        if then_forgets:
            web.forget()
        return 400, {**NO_SESSION, "error": {"code": -32000, "message": "Paid, but the receipt is invalid"}}, []

    web.refuse = refuse
    with skillpin.Project() as opened:
        assert "Paid, but" in run(opened, "t/count").error["message"]
        assert (len(calls), web.log.count("count")) == (1, 0)
        assert run(opened, "t/count").status == "succeeded"
    assert len(web.sessions) == 1 + then_forgets


@pytest.mark.parametrize(
    ("path", "refused"),
    [("mcp", ["tools/call"]), ("old", ["tools/call"]), ("sse", ["tools/call"]), ("old", ["initialize"])],
)
def test_a_retry_waits_as_long_as_the_server_asks(project, web, path, refused):
    configure(project, url=f"{web.url}/{path}", retry={"attempts": 2, "backoff": "1ms"})
    web.refuse = lambda method, session: (429, "Slow down", [(b"retry-after", b"20")]) if method in refused else None

    async def first_wait(opened):
        task = asyncio.create_task(opened.run("t/count", id="one"))
        try:
            while not task.done():
                await asyncio.sleep(0.01)
                steps = opened.get_run("one").steps.values() if opened.runs() else ()
                for attempt in (attempt for step in steps for attempt in step.get("timeline", ())):
                    if attempt.get("wait"):
                        return attempt["wait"]
        finally:
            task.cancel()
            await asyncio.wait([task])

    with skillpin.Project() as opened:
        assert asyncio.run(first_wait(opened)) >= 20


def test_a_redirect_within_the_server_is_followed(project, web):
    configure(project, url=f"{web.url}/moved")
    refusals = iter([(307, "", [(b"location", b"/mcp")]), None] * 20)
    web.refuse = lambda method, session: next(refusals)
    assert project.run("t/count").status == "succeeded"


def test_a_wait_of_an_hour_is_not_retried(project, web):
    configure(project, url=f"{web.url}/mcp", retry=3)
    web.refuse = lambda method, session: (503, "", [(b"retry-after", b"3600")]) if method == "tools/call" else None
    failed = project.run("t/count")
    assert failed.error["message"].endswith("asks for a wait of 3,600 s, which is too long for a retry")
    assert [step["attempts"] for step in failed.steps.values()] == [1]
