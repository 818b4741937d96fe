"""Reading, resizing and writing images. An image is uint8 RGB [H, W, 3], upright."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from input_pipeline.common.errors import InputError
from input_pipeline.common.outputs import PICTURE, output_file

MAX_PIXELS = 64_000_000

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is stricter


class ImageTooLargeError(InputError):
    """An image of more than MAX_PIXELS."""


def _open(path: Path | IO[bytes]) -> Image.Image:
    """HEIC's plugin is loaded only for a file that Pillow itself does not know."""
    try:
        return Image.open(path)
    except UnidentifiedImageError:
        import pillow_heif

        pillow_heif.register_heif_opener()
        return Image.open(path)


@contextlib.contextmanager
def _opened(path: Path | IO[bytes]) -> Iterator[Image.Image]:
    too_large = ImageTooLargeError(f"{path}: more than the limit of {MAX_PIXELS:,} pixels. Scale it down.")
    try:
        with _open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError as error:
        raise too_large from error
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such image. Check the path, or restore the file.") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: not a whole, readable image ({error}). Replace or remove it.") from error


def read_image(path: Path | IO[bytes]) -> np.ndarray:
    """Decodes a file of any usual mode and depth, turned as its EXIF tag says."""
    with _opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip
            return as_rgb(np.asarray(image).astype(np.uint16))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def is_image(path: Path) -> bool:
    """Whether the file starts as an image does, whatever its name."""
    with contextlib.suppress(InputError), _opened(path) as image:
        return image.format != "MPEG"  # which Pillow recognises and cannot decode
    return False


def is_plain_jpeg(path: Path) -> bool:
    """Whether any JPEG decoder gives what `read_image` does."""
    with _opened(path) as image:
        upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        return image.format == "JPEG" and image.mode in ("RGB", "L") and upright


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    """A grey, RGB or RGBA array of 8 or 16 bits as an image."""
    shaped = pixels[..., None] if pixels.ndim == 2 else pixels
    if shaped.ndim != 3 or shaped.shape[2] not in (1, 3, 4) or pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"An image must be uint8 or uint16, [H, W] or [H, W, 3]; got {pixels.dtype} {pixels.shape}.")
    if not 0 < shaped.shape[0] * shaped.shape[1] <= MAX_PIXELS:
        raise InputError(f"An image must have 1 to {MAX_PIXELS:,} pixels; got shape {pixels.shape}.")
    shaped = (shaped >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else shaped
    return np.ascontiguousarray(shaped.repeat(3, 2) if shaped.shape[2] == 1 else shaped[..., :3])


def encode(image: np.ndarray, suffix: str = ".jpg", quality: int = 95, comment: str = "") -> bytes:
    """JPEG or PNG bytes."""
    buffer, texts = io.BytesIO(), PngImagePlugin.PngInfo()
    if comment:
        texts.add_text("Comment", comment)
    kind = "PNG" if suffix == ".png" else "JPEG"
    Image.fromarray(image).save(buffer, kind, quality=quality, compress_level=1, comment=comment, pnginfo=texts)
    return buffer.getvalue()


def write_image(path: Path, image: np.ndarray) -> None:
    """Saves in the format that the suffix names."""
    if path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError(f"{path}: a picture's name must end in .jpg or .png.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(image, path.suffix.lower()))


def write_picture(path: Path, image: np.ndarray) -> None:
    """Saves under a name that a user chose, so it replaces only a picture that psjax wrote."""
    with output_file(path, PICTURE) as file:
        file.write(encode(image, path.suffix.lower(), comment=PICTURE.stamp))


def scene_size(height: int, width: int, min_size: int, max_size: int) -> tuple[int, int]:
    """The size at which the short side is `min_size`, unless the long one would pass `max_size`; rounded down."""
    short, long = sorted((height, width))
    wanted, side = (min_size, short) if min_size * long <= max_size * short else (max_size, long)
    return max(height * wanted // side, 1), max(width * wanted // side, 1)


def resize_scene(image: np.ndarray, size: tuple[int, int], out: np.ndarray | None = None) -> np.ndarray:
    """Bilinear with half-pixel centres and no antialiasing, as in training."""
    return cv2.resize(image, size[::-1], out, interpolation=cv2.INTER_LINEAR)


def resize_crop(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Bicubic with antialiasing, as in training."""
    return np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling.BICUBIC))


def cut_out(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The pixels that a box touches; at least one."""
    height, width = image.shape[:2]
    left, top = np.clip(np.floor(box[:2]), 0, (width - 1, height - 1)).astype(int)
    right, bottom = np.clip(np.ceil(box[2:]), (left + 1, top + 1), (width, height)).astype(int)
    return image[top:bottom, left:right]
