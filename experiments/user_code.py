"""Tells one edition of the user's code from another, so that their results are not mixed."""

import hashlib
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_MODULE = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_]")


def edition(arguments: Mapping[str, Any]) -> str | None:
    """Return a digest of the files that a method's arguments name, once those are imported.

    They are each ``module:name``, and each ``code``. What they import in turn does not count.
    """
    files = set()
    for key, value in arguments.items():
        if key.partition(".")[0] == "shaping":
            modules = map(sys.modules.get, _MODULE.findall(str(value)))
            files |= {getattr(module, "__file__", None) or "" for module in modules}
            files |= {os.path.expanduser(str(value))} if key.endswith(".code") else set()
    texts = sorted(Path(file).read_bytes() for file in files if os.path.isfile(file))
    return hashlib.blake2b(b"".join(texts), digest_size=6).hexdigest() if texts else None
