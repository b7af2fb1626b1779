"""Optional packages, and how to get them."""

# dcosim is not on PyPI, so the advice names the packages of an extra, not the extra.
_PACKAGES = {"s3": "s3fs"}


def install_advice(extra: str) -> str:
    return f"Install it with: pip install {_PACKAGES[extra]}"
