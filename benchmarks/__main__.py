"""Measure dcosim beside its baselines. With no names, everything runs."""

import argparse

from . import (
    batches,
    faults,
    first_minute,
    large,
    neighbors,
    planted,
    quality,
    reporting,
    retrieval,
    scale,
    scale_out,
    speed,
    text,
    workers,
    working,
)

GROUPS = {
    "speed": speed,
    "first_minute": first_minute,
    "scale": scale,
    "workers": workers,
    "scale_out": scale_out,
    "faults": faults,
    "neighbors": neighbors,
    "retrieval": retrieval,
    "quality": quality,
    "text": text,
    "large": large,
    "batches": batches,
    "planted": planted,
    "working": working,
    "reporting": reporting,
}
CASES = {case.__name__: case for group in GROUPS.values() for case in group.CASES}

if __name__ == "__main__":
    listing = [
        f"{group}\n" + "\n".join(f"  {c.__name__:<21}{c.__doc__}" for c in module.CASES)
        for group, module in GROUPS.items()
    ]
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(listing),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", default=list(GROUPS), help="groups, or cases")
    names = parser.parse_args().names
    if unknown := set(names) - set(GROUPS) - set(CASES):
        parser.error(f"there is no benchmark named {min(unknown)}")
    for name in names:
        for case in GROUPS[name].CASES if name in GROUPS else [CASES[name]]:
            case()
