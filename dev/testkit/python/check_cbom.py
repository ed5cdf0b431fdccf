"""Fails unless a file is valid CycloneDX 1.6 whose references are unique and resolve.

python check_cbom.py FILE
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator


def references(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from references(inner, key)
    elif isinstance(value, list):
        for inner in value:
            yield from references(inner, name)
    elif name in ("ref", "dependsOn", "cryptoRefArray", "algorithms") or name.endswith("Ref"):
        yield str(value)


text = Path(sys.argv[1]).read_text(encoding="utf-8")
if error := JsonStrictValidator(SchemaVersion.V1_6).validate_str(text):
    sys.exit(str(error))
bom = json.loads(text)
declared = [part["bom-ref"] for part in bom["components"] + bom["services"]]
if len(declared) != len(set(declared)):
    sys.exit("a bom-ref is declared twice")
if missing := set(references(bom)) - set(declared):
    sys.exit(f"these references lead nowhere: {missing}")
