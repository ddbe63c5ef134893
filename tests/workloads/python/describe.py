"""Prints which process and which Python this is."""

import json
import os
import sys
import sysconfig

with open("/proc/self/maps", encoding="utf-8") as maps:
    has_libpython = "/libpython3." in maps.read()
print(
    json.dumps(
        {
            "pid": os.getpid(),
            "minor": sys.version_info.minor,
            "has_libpython": has_libpython,
            "is_debug": hasattr(sys, "gettotalrefcount"),
            "is_free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
        }
    )
)
