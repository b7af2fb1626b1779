"""Credentials go only where they were meant to, and no message repeats them."""

import pytest

from dcosim._storage.folders import without_secrets


@pytest.mark.parametrize(
    ("location", "shown"),
    [
        ("https://example.org/t.csv?X-Amz-Signature=abc#top", "https://example.org/t.csv"),
        ("https://ann:p@ss@example.org:8443/t.csv", "https://example.org:8443/t.csv"),
        ("s3://key:se/cr?et@bucket/t.csv", "s3://bucket/t.csv"),
        ("https://token@example.org/t.csv", "https://example.org/t.csv"),
        ("http://example.org:81?to=a@b&key=abc", "http://example.org:81"),
        ("http://[::1]:81/t.csv?to=a@b&key=abc", "http://[::1]:81/t.csv"),
        ("zip://a.csv::https://u:p@host/a.zip?k=1", "zip://a.csv::https://host/a.zip"),
        ("s3://bucket/ann@home/t.csv", "s3://bucket/ann@home/t.csv"),
        ("/data/what? #1@home.csv", "/data/what? #1@home.csv"),
    ],
)
def test_a_location_is_shown_without_its_secrets(location, shown):
    assert without_secrets(location) == shown
