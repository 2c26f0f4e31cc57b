"""Fill the generated tables in docs/reference from the CRDs, the chart and the command."""

import argparse
import sys
from pathlib import Path

from muster_reference.markdown import SourceError
from muster_reference.pages import stale_pages

ROOT = Path(__file__).parents[2]


def main() -> None:
    argparse.ArgumentParser(prog="hack/reference", description=__doc__).parse_args()
    try:
        pages = stale_pages(ROOT)
    except SourceError as error:
        sys.exit(str(error))
    for path, text in pages.items():
        path.write_text(text, encoding="utf-8")
        print(f"wrote {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
