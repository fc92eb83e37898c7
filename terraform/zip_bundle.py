"""Zips a folder so that the same files give the same bytes, and Terraform sees no change."""

import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

folder, target = map(Path, sys.argv[1:])
with ZipFile(target, "w") as archive:
    for file in sorted(each for each in folder.rglob("*") if each.is_file()):
        entry = ZipInfo(file.relative_to(folder).as_posix())
        entry.external_attr = 0o100644 << 16  # Lambda reads as another user, whatever the umask was
        archive.writestr(entry, file.read_bytes(), ZIP_DEFLATED)
print(f"Built {target}")
