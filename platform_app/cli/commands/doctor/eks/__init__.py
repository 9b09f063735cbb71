"""What EKS offers: Kubernetes versions, node images and add-ons."""
