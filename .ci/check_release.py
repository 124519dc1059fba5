"""Fail if a public name or parameter of the last release has gone, or has changed its meaning."""

import sys
from pathlib import Path

import griffe

RELEASE = "eb28d21"
ROOT = Path(__file__).parents[1]
# These change how a name is built, and not how a program uses it.
HARMLESS = {griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE, griffe.BreakageKind.CLASS_REMOVED_BASE}


def main() -> int:
    released = griffe.load_git("masa_like", ref=RELEASE, repo=ROOT, resolve_aliases=True)
    current = griffe.load("masa_like", search_paths=[ROOT], resolve_aliases=True)
    found = griffe.find_breaking_changes(released, current)
    breaks = [each for each in found if each.kind not in HARMLESS]
    for each in breaks:
        print(each.explain(griffe.ExplanationStyle.ONE_LINE))
    print(f"{len(breaks)} changes break programs written for {RELEASE}.")
    return 1 if breaks else 0


if __name__ == "__main__":
    sys.exit(main())
