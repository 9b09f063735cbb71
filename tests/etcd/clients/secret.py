"""Writes a client's secret to files, for programs that read their certificates from disk."""


def write_files(secret, folder):
    """Writes the CA, the certificate and the key to a new folder, and returns their paths in that order."""
    folder.mkdir()
    paths = [folder / f"{part}.pem" for part in ("ca", "cert", "key")]
    for path in paths:
        path.write_text(secret[path.stem])
    return paths
