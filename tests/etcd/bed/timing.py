"""The delays of ECS and Cloud Map, which the bed shortens to a tenth.

The agent's own timers and the container's stop timeout keep their real lengths.
"""

SCALE = 0.1
START_SECONDS = (25 * SCALE, 40 * SCALE)
"""The shortest and longest time from the launch of a task until its container runs."""
STOPPED_SECONDS = 20 * SCALE
"""The time from a container's exit until ECS reports its task STOPPED and can reuse its address."""
DNS_LAG_SECONDS = 30 * SCALE
"""The time until a change of the tasks shows in DNS, not counting the records' TTL."""
DEREGISTRATION_LAG_SECONDS = 120 * SCALE
"""How long a load balancer has been seen to keep sending new connections to a deregistered target."""
