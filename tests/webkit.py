"""Asks the web view's routes what its page asks them."""

import httpx2

from kit import wait_for


class Page(httpx2.Client):
    def __init__(self, url):
        super().__init__(base_url=url, verify=False, timeout=60)

    def read(self, route, /, **values):
        return _document(self.get(f"/ui/{route}", params=values))

    def act(self, route, /, **body):
        return _document(self.post(f"/ui/{route}", json=body))

    def until(self, run_id, status, **values):
        """The run, once it has that status."""
        return wait_for(lambda: (run := self.read("run", id=run_id, **values))["status"] == status and run, 60, 0.05)


def _document(response):
    assert response.status_code == 200, response.text
    return response.json()
