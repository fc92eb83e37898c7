"""Rewrites each generated file that is stale."""

from codegen import ROOT, Refused
from codegen.files import generated
from codegen.parameters import all_parameters

try:
    texts = generated(all_parameters())
except Refused as error:
    raise SystemExit(f"make settings: {error}") from None
for name, text in texts.items():
    if not (path := ROOT / name).exists() or path.read_text() != text:
        path.write_text(text)
        print(f"Wrote {name}")
