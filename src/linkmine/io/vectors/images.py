"""A directory of images as vectors of greyscale pixels. Subdirectory names are the labels."""

import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from linkmine.data.labels import is_missing_label
from linkmine.data.vectors import Vectors
from linkmine.runtime.arrays import Float32Array
from linkmine.runtime.errors import InputError
from linkmine.runtime.memory import check_memory
from linkmine.runtime.messages import pluralize
from linkmine.runtime.parallel import parallel_map

SUFFIXES = (".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP")
_MAX_SIDE_LENGTH = 64


def read_images(directory: Path, *, threads: int | None) -> Vectors:
    """Read every image below ``directory`` at the first one's size, at most 64 pixels a side."""
    files = sorted(
        path.relative_to(directory)
        for path in directory.rglob("*")
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(directory).parts)
    )
    images = [path for path in files if path.suffix.lower() in SUFFIXES]
    if not images:
        raise InputError(f"{directory} is a directory with no images ({', '.join(SUFFIXES)})")
    height, width = shape = read_pixels(directory / images[0], None).shape
    check_memory(4 * len(images) * width * height, f"{directory}: {len(images):,} images")
    pixels = np.empty((len(images), *shape), np.float32)

    def read_image(index: int) -> None:
        pixels[index] = read_pixels(directory / images[index], (width, height))

    parallel_map(read_image, range(len(images)), threads=threads)
    notes = [f"Read as grey images of {width} x {height} pixels."]
    if skipped_count := len(files) - len(images):
        notes.append(f"Skipped {pluralize(skipped_count, 'other file')}.")
    common_parent = os.path.commonpath([path.parent for path in images])  # "train" in train/cat
    names = [(path.parent.relative_to(common_parent).parts or [""])[0] for path in images]
    labels = [
        None if is_missing_label(name) or name.lower() == "unsorted" else name for name in names
    ]
    if any(labels):
        notes.append("An image's label is the name of its subdirectory.")
    ids = [path.as_posix() for path in images]
    return Vectors.from_array(
        pixels, ids, labels if any(labels) else None, origin=str(directory), notes=notes
    )


def read_pixels(path: Path, size: tuple[int, int] | None) -> Float32Array:
    """Return an image's grey levels from 0 to 255, with EXIF rotation and a white background."""
    try:
        with Image.open(path, formats=_FORMATS) as stored:
            image = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read {path} as an image: {error}") from None
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    scale = min(_MAX_SIDE_LENGTH / max(image.size), 1)
    size = size or (max(round(image.width * scale), 1), max(round(image.height * scale), 1))
    grey = np.asarray(image.convert("F").resize(size, Image.Resampling.BOX))
    return grey / np.float32(257) if image.mode.startswith("I") else grey  # 16 bits a pixel


def has_images(directory: Path) -> bool:
    """Return whether any file below ``directory`` has the extension of an image."""
    return any(path.suffix.lower() in SUFFIXES for path in directory.rglob("*"))
