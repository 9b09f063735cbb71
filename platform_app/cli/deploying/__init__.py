"""Code that `init` and `doctor` share to read the AWS account and the CDK project."""
