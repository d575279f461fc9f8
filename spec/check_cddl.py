"""Check the frame vectors against wilco.cddl with an independent CDDL validator."""

import json
import re
import sys
from pathlib import Path

import pycddl

HERE = Path(__file__).parent
CDDL = (HERE / "wilco.cddl").read_text()
RULES = {int(type_): name for name, type_ in re.findall(r"(?m)^(\w+) = .*; type (\d+)$", CDDL)}
# The validator takes any integer for a `uint` key, and text for `bytes .size`.
BLIND_SPOTS = {"a negative key", "text for an ID"}


def objection(vector: dict[str, str]) -> str | None:
    """Return what the CDDL has against the vector's header, if anything."""
    frame = bytes.fromhex(vector["hex"])
    header = frame[8 : 8 + int.from_bytes(frame[1:4])]
    # The validator starts at the first rule.
    schema = pycddl.Schema(f"start = {RULES[frame[0]]}\n{CDDL}")
    try:
        schema.validate_cbor(header)
    except pycddl.ValidationError as error:
        return str(error)
    return None


def main() -> int:
    vectors = json.loads((HERE / "vectors/frames.json").read_bytes())
    valid = vectors["valid"]
    invalid = [v for v in vectors["invalid"] if v["cddl"] and v["name"] not in BLIND_SPOTS]
    faults = [f"refused {v['name']!r}: {why}" for v in valid if (why := objection(v))]
    faults += [f"accepted {v['name']!r}" for v in invalid if not objection(v)]
    summary = f"{len(valid)} valid and {len(invalid)} invalid headers, {len(faults)} wrong"
    print(*faults, summary, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
