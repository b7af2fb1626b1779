"""Every public name, parameter and flag of a release still exists. Never rewrite its file."""

import json
from pathlib import Path

import pytest
from interface import interface

RELEASES = sorted((Path(__file__).parent / "interfaces").glob("*.json"))


def positional(parameters):
    return [name for name, kind, _ in parameters if kind != "KEYWORD_ONLY"]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_a_released_call_is_still_a_call(release):
    released, now = json.loads(release.read_text()), interface()
    assert len(released) > 400
    assert sorted(set(released) - set(now)) == []
    for name, before in released.items():
        defaults = {parameter: default for parameter, _, default in now[name]}
        assert positional(now[name])[: len(positional(before))] == positional(before), name
        for parameter, _, default in before:
            assert parameter in defaults, (name, parameter)
            assert default in (None, defaults.pop(parameter)), (name, parameter)
        assert None not in defaults.values(), f"{name} has a new parameter with no default"
