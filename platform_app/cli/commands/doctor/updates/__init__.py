"""What would refuse a change to a deployed platform."""
