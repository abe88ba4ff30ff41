"""What a worker does with a request that it cannot serve."""

import asyncio

import skillpin


def test_a_request_of_a_newer_format_is_left_to_another_worker(project):
    request = {"format": 99, "run_id": "r", "snapshots": {}, "record": {"a_later_field": 1}}
    with skillpin.Project(".") as opened:
        reply = asyncio.run(opened.attempt(request, None))
    assert reply["unable"].startswith("run r has format 99")
