"""The published secret, for programs that read their certificates from files."""


def write_files(secret, folder):
    """Returns the paths of the CA, the certificate and the key."""
    folder.mkdir()
    paths = [folder / f"{part}.pem" for part in ("ca", "cert", "key")]
    for path in paths:
        path.write_text(secret[path.stem])
    return paths
