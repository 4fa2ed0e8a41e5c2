"""Runs lines that open a store, and checks the `row` that they leave. Usage: first_rows.py CASES.json

It prints the formats that it has checked.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np


def is_right(row: Any, field: dict[str, Any], stored: bytes) -> bool:
    if extension := field.get("extension"):
        wanted = stored.decode() if extension == "txt" else stored
        return type(row) is type(wanted) and row == wanted
    elements = field.get("ragged", field)
    dtype = np.dtype(f"{elements['dtype'][0]}{int(elements['dtype'][1:]) // 8}")
    array = np.frombuffer(stored, dtype).reshape([-1] * ("ragged" in field) + elements["shape"])
    # A single number may be one of Python's own.
    has_type = row.dtype == dtype if hasattr(row, "dtype") else type(row) is type(array.item())
    return bool(has_type and np.array_equal(row, array, equal_nan=True))


cases = json.loads(Path(sys.argv[1]).read_text())
faults = []
for case in cases:
    names: dict[str, Any] = {}
    try:
        exec(case["lines"], names)
        if not is_right(names["row"], case["field"], bytes.fromhex(case["row"])):
            faults.append(f"{case['field']}\n{case['lines']}\ngave {names['row']!r:.200}")
    except Exception as error:
        faults.append(f"{case['field']}\n{case['lines']}\nraised {error!r:.200}")
if faults:
    sys.exit("\n\n".join(faults))
print(*sorted({case["format"] for case in cases}))
