"""Karpenter's controller, its IAM policy and its node pools."""
