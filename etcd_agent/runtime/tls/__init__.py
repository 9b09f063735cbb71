"""The CA, the member's certificates and the clients' secrets."""
