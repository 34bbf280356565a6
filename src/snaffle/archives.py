"""`tarfile` with extraction filters, which refuse paths that leave the folder. Debian 12's Python 3.11.2 has none."""

import sys

if sys.version_info >= (3, 11, 4):
    import tarfile
else:
    from backports import tarfile  # type: ignore[no-redef]

__all__ = ["tarfile"]
