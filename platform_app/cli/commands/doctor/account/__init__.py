"""What a deployment needs of the account and of this machine."""
