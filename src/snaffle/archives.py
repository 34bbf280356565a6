"""A `tarfile` that can refuse what leads out of its folder. Debian 12's Python, 3.11.2, lacks that."""

import sys

if sys.version_info >= (3, 11, 4):
    import tarfile
else:
    from backports import tarfile  # type: ignore[no-redef]

__all__ = ["tarfile"]
