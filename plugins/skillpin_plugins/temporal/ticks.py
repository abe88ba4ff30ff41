"""The workflow that a Temporal schedule starts. It has a worker start the tick's run, on that worker's own pins."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy, SearchAttributeKey

# Schedules and histories store these names.
WORKFLOW = "skillpin.tick"
ACTIVITY = "skillpin.start"

_SCHEDULED_TIME = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")


@workflow.defn(name=WORKFLOW, sandboxed=False)
class Tick:
    """One tick of a schedule."""

    @workflow.run
    async def run(self) -> str:
        """Return what came of the tick. Trying again is safe, since the run's id follows from the time."""
        time = workflow.info().typed_search_attributes[_SCHEDULED_TIME]
        outcome: str = await workflow.execute_activity(
            ACTIVITY,
            time.timestamp(),
            start_to_close_timeout=timedelta(minutes=10),
            heartbeat_timeout=timedelta(seconds=10),
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=5)),
        )
        return outcome
