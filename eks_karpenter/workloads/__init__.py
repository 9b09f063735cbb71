"""What the settings install on the cluster: add-ons, Helm charts and manifests."""
