"""What `init` and `doctor` both need to know about the AWS account and the CDK project."""
