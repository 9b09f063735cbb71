"""The EKS control plane, access to it, its Fargate profiles and CoreDNS."""
