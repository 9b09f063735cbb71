"""Checks the settings against the Kubernetes versions, node images and add-ons that EKS offers."""
