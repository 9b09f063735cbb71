"""The agent, which runs in each member's container. Nothing here imports aws_cdk."""
