"""Finds things on the web view's page, as a person would. The fixtures are in services/web/conftest.py."""

from contextlib import ExitStack

from playwright.sync_api import expect

from kit import serving

expect.set_options(timeout=30_000)

LOOPBACK = ("http://127.0.0.1:", "https://127.0.0.1:", "http://localhost:", "blob:")
MARKUP = '<script>document.title = "ran"</script><img src="none" onerror="document.title = \'ran\'">'
WIDTHS = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 360, "height": 700}}


def watched_page(context, troubles):
    """A page that adds to `troubles` if a script fails, the policy stops anything, or anything comes from elsewhere."""
    page = context.new_page()
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and troubles.append(line.text))
    page.on("request", lambda request: request.url.startswith(LOOPBACK) or troubles.append(request.url))
    return page


class Visit(ExitStack):
    """Opens the pages of a project. Its server starts with the first, so a test can write its files before."""

    def __init__(self, project, new_page):
        super().__init__()
        self.project, self.new_page = project, new_page
        self.server = None

    def serve(self, *arguments, **options):
        self.server = self.enter_context(serving(self.project, *arguments, **options))
        return self.server

    def __call__(self, address="", page=None):
        """A new tab, or this `page`, at an address such as `run?id=7`."""
        page = page or self.new_page()
        page.goto(f"{(self.server or self.serve()).url}/#/{address}")
        return page


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def node(page, label):
    return page.get_by_role("group", name="Graph").get_by_role("link", name=label)


def step(page):
    return page.get_by_role("region", name="Step")


def status(page):
    return page.locator(".heading").get_by_role("status")


def card(page, text):
    return page.get_by_role("article").filter(has_text=text)


def press(scope, name, by="Ada"):
    """Press a button of a form that asks for a name."""
    scope.get_by_label("Your name").fill(by)
    button(scope, name).click()


def next_poll(page, route):
    """Wait until the page has asked for this route twice, and so has shown the first reply."""
    for _ in range(2):
        with page.expect_response(lambda response: response.url.split("?")[0].endswith(f"/ui/{route}")):
            pass
