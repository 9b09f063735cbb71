"""The loop, the decision, the actions, and starting a generation."""
