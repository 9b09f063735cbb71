"""What the scheduler, ECS or Kubernetes, knows of the members."""
