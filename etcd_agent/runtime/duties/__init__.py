"""What runs beside the loop: shipping, snapshots, upkeep and reporting."""
