"""Tests that an agent which sends its own log, as on Kubernetes, keeps working without CloudWatch Logs."""

import pytest


@pytest.mark.drill
def test_a_member_starts_serves_and_stops_while_cloudwatch_logs_hangs(new_bed):
    bed = new_bed(members=1, environment={"AGENT_LOG_GROUP": "group", "AGENT_NODE_NAME": "node"})
    bed.gateway.faults["logs"] = "hanging"
    bed.start()
    bed.until(lambda: any(line["task"] == "sending the log" for line in bed.lines("failed")), "a time-out")
    bed.verify()
    bed.stop_all()
