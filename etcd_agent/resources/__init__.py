"""The AWS resources that a cluster's agents need: image, vault, replica, CA key and alarms."""
