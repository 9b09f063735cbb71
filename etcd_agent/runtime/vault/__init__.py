"""The S3 bucket and the formats stored in it."""
