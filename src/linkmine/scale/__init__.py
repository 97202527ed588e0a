"""Out-of-core, distributed and GPU execution engines, and building graphs on disk."""

from linkmine.scale.disk import convert, on_disk

__all__ = ["convert", "on_disk"]
