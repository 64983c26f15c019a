"""From files to 8-bit RGB pixels, and from photos to frames."""

import hashlib
import io
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from edgedefense.errors import InputError
from edgedefense.sizes import DEFAULT_FRAME, Size

Pixels = NDArray[np.uint8]

MAX_PIXELS, MAX_FILE_BYTES = 300_000_000, 2 << 30
SUFFIXES = frozenset({".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"})
_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")

Image.MAX_IMAGE_PIXELS = MAX_PIXELS


def read_image(path: Path) -> Pixels:
    """The picture as a viewer shows it: upright, 8 bits a channel, transparency on white."""
    return np.asarray(_open_rgb(path))


def read_frame(path: Path, height: int, width: int) -> Pixels:
    return np.asarray(_fit(_open_rgb(path), height, width))


def frame_and_fingerprint(path: Path, size: Size) -> tuple[Pixels, str]:
    photo = _open_rgb(path)
    frames = {each: np.asarray(_fit(photo, *each)) for each in {size, DEFAULT_FRAME}}
    return frames[size], fingerprint(frames[DEFAULT_FRAME])


def to_frame(photo: Pixels, height: int, width: int) -> Pixels:
    if photo.shape[:2] == (height, width):
        return photo
    return np.asarray(_fit(Image.fromarray(photo), height, width))


def halve(photo: Pixels) -> tuple[Pixels, Pixels]:
    """The antialiased bicubic half of a photo, and the even-sized part that it was made from."""
    height, width = photo.shape[0] // 2, photo.shape[1] // 2
    even = photo[: 2 * height, : 2 * width]
    return np.asarray(Image.fromarray(even).resize((width, height), Image.Resampling.BICUBIC)), even


def to_pixels(image: NDArray[np.floating]) -> Pixels:
    """Round values in [0, 1] to 8 bits."""
    return np.rint(np.clip(image, 0, 1) * 255).astype(np.uint8)


def to_unit_range(pixels: Pixels) -> NDArray[np.float32]:
    return pixels.astype(np.float32) / np.float32(255)


def pixels_sha256(pixels: Pixels) -> str:
    """The same for the same picture, whatever its file's name or format."""
    return hashlib.sha256(pixels.tobytes()).hexdigest()


def fingerprint(photo: Pixels) -> str:
    """Shared by a photo, its lossless copies and the default frame that is made of it."""
    return pixels_sha256(to_frame(photo, *DEFAULT_FRAME))[:16]


def encode_png(pixels: Pixels) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def list_images(folder: Path) -> list[Path]:
    """Every image in and below a folder, in a fixed order. Hidden files are not images."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if not paths:
        raise InputError(f"{folder} holds no images ({', '.join(sorted(SUFFIXES))})")
    return paths


def _fit(photo: Image.Image, height: int, width: int) -> Image.Image:
    return ImageOps.fit(photo, (width, height), Image.Resampling.BICUBIC)


def _open_rgb(path: Path) -> Image.Image:
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of 2 GiB for an image; compress it first")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=_FORMATS) as image:
                image.load()
                ImageOps.exif_transpose(image, in_place=True)
                return _to_rgb(image)
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        raise InputError(f"{path} has over {MAX_PIXELS:,} pixels; scale it down first") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{path} is not an image; use one of {', '.join(_FORMATS)}") from None
    except (OSError, ValueError, SyntaxError) as error:
        reason = getattr(error, "strerror", None) or f"{error}; save or copy it again"
        raise InputError(f"cannot read the image {path}: {reason}") from None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        image = Image.fromarray(to_pixels(np.asarray(image)))
    elif image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit gray to white
        image = Image.fromarray(to_pixels(np.asarray(image) / np.float32(65535)))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
