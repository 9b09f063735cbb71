"""The code that runs in the proxy's container. It imports neither CDK nor the agent."""
