"""Runs one of the examples for its figures."""

import re
import subprocess


def figures(binary: str, arguments: str, pattern: str) -> tuple[str, ...]:
    """Shows what it prints, and gives the groups of the pattern in that."""
    command = [binary, *arguments.split()]
    out = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    print(out, end="", flush=True)
    found = re.search(pattern, out)
    if found is None:
        raise SystemExit(f"{binary} printed no time")
    return found.groups()
