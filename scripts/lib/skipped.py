"""Names everything that a run of ctest skipped, given its JUnit report.

A suite names each case that it skips on a line that starts with SKIPPED, which ctest shows only if
the suite fails.
"""

import re
import sys
from collections.abc import Iterator
from xml.etree import ElementTree

SKIPPED = re.compile(r"^SKIPPED (.+)", re.MULTILINE)


def skipped_in(suite: ElementTree.Element) -> Iterator[str]:
    cases = SKIPPED.findall(suite.findtext("system-out", ""))
    if not cases and suite.get("status") in ("notrun", "disabled"):
        cases = ["the whole suite"]
    for case in dict.fromkeys(cases):
        yield f"{suite.get('name')}: {case}"


def main() -> None:
    suites = ElementTree.parse(sys.argv[1]).iter("testcase")
    lines = [line for suite in suites for line in skipped_in(suite)]
    print(f"\nSkipped ({len(lines)}):" if lines else "\nNothing was skipped.")
    for line in lines:
        print(f"  {line}")


if __name__ == "__main__":
    main()
