"""The agent's control loop: choosing an action, carrying it out, and beginning a generation."""
