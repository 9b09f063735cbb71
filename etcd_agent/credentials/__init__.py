"""Writes a client's secret to files, for the sidecar and for the `credentials` command.

The sidecar's image holds only this package, `runtime/client_secret.py` and boto3, so the package must import
nothing else beyond the standard library.
"""
