"""Lets an object be copied although it holds native ones, which cannot be."""

from typing import Any


class CachesNative:
    """For a class whose native objects are all cached properties. A copy makes its own when it needs them."""

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: each for name, each in vars(self).items() if type(each).__module__ != "stream_cp_native"
        }
