import warnings

import cv2
import numpy as np
import pytest
from helpers import random_frames, shared_data
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from edgedefense.data.image_listing import list_images
from edgedefense.data.images import read_frame, read_image, to_frame
from edgedefense.errors import InputError
from edgedefense.support.parallel import in_parallel


def test_exif_orientation_is_applied(tmp_path, coffee):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(coffee[:200])).save(tmp_path / "phone.jpg", exif=exif, quality=98)
    assert np.abs(read_image(tmp_path / "phone.jpg").astype(int) - coffee[:200]).mean() < 3


@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_16_bit_gray_gives_the_8_bit_picture(tmp_path, coffee, suffix):
    Image.fromarray(coffee[..., 1].astype(np.uint16) * 257).save(tmp_path / f"deep.{suffix}")
    assert (read_image(tmp_path / f"deep.{suffix}") == coffee[..., 1:2]).all()


def test_cmyk_and_misnamed_files_load(tmp_path, coffee):
    Image.fromarray(coffee).convert("CMYK").save(tmp_path / "print.jpg", quality=98)
    Image.fromarray(coffee).save(tmp_path / "really-png.JPEG", "PNG")
    (tmp_path / "._print.jpg").write_bytes(b"resource fork")
    cmyk, misnamed = map(read_image, list_images(tmp_path).paths)
    assert np.abs(cmyk.astype(int) - coffee).mean() < 3
    assert (misnamed == coffee).all()


def test_transparency_shows_white(tmp_path):
    Image.new("RGBA", (4, 4), (200, 0, 0, 0)).save(tmp_path / "clear.png")
    assert (read_image(tmp_path / "clear.png") == 255).all()


def test_a_frame_is_the_centre_of_the_photo(coffee):
    wide = np.pad(coffee, [(0, 0), (50, 50), (0, 0)])
    assert (to_frame(wide, 299, 299) == coffee).all()


def test_bad_files_are_named(tmp_path, coffee):
    Image.fromarray(coffee).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:3000])
    (tmp_path / "text.png").write_text("hello")
    (tmp_path / "huge.ppm").write_bytes(b"P6 20000 20000 255 ")
    causes = {"cut.jpg": "truncated", "text.png": "not an image", "huge.ppm": "300,000,000 pixels"}
    for name, cause in (causes | {"absent.png": "No such file"}).items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_image(tmp_path / name)


@given(
    sizes=st.lists(st.integers(16, 90), min_size=4, max_size=4), mode=st.sampled_from(["RGB", "L"])
)
def test_a_frame_is_pillows_own_fit(tmp_path_factory, sizes, mode):
    photo = Image.fromarray(random_frames(1, *sizes[:2])[0] // 2 + 64).convert(mode)
    photo.save(path := tmp_path_factory.getbasetemp() / "fit.png")
    expected = ImageOps.fit(photo.convert("RGB"), sizes[:1:-1], Image.Resampling.BICUBIC)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("edgedefense.data.photo._PIXELS_PER_BAND", 200)
        difference = np.abs(read_frame(path, *sizes[2:]).astype(int) - expected)
    assert difference.mean() < 1


def test_floats_from_0_to_1_give_the_8_bit_picture(tmp_path, coffee):
    Image.fromarray(coffee[..., 1] / np.float32(255)).save(tmp_path / "float.tif")
    assert (read_image(tmp_path / "float.tif") == coffee[..., 1:2]).all()


@pytest.mark.parametrize(
    ("kind", "gain", "colours"),
    [
        ("f4", 1, 1),
        ("f4", np.nan, 1),
        ("i4", 1, 1),
        ("i4", 1 << 23, 1),
        ("u2", 4, 1),
        ("u2", 16, 3),
    ],
)
def test_a_file_whose_white_is_unknown_is_refused(tmp_path, coffee, kind, gain, colours):
    cv2.imwrite(str(tmp_path / "deep.tif"), coffee[..., :colours].astype(kind) * gain)
    with pytest.raises(InputError, match="which value is white"):
        read_image(tmp_path / "deep.tif")


@pytest.mark.usefixtures("every_core")
def test_reading_on_threads_leaves_the_warning_filters_alone(tmp_path, coffee, monkeypatch):
    Image.fromarray(coffee).save(tmp_path / "a.png")
    before, during, load = list(warnings.filters), [], Image.open
    monkeypatch.setattr(
        Image, "open", lambda *a, **k: during.append(warnings.filters[:]) or load(*a, **k)
    )
    list(in_parallel(read_image, [tmp_path / "a.png"] * 8))
    assert during == [before] * 8


def odd_files():
    paths = list_images(shared_data("odd-images")).paths
    paths.remove(twelve_bits := shared_data("odd-images/pillow/16bit.cropped.tif"))
    with pytest.raises(InputError, match="values from 291 to 694"):
        read_image(twelve_bits)
    return paths


def test_odd_files_load_and_all_orientations_agree():
    frames = {path: read_frame(path, 64, 64).astype(int) for path in odd_files()}
    assert len(frames) == 49
    turned = [frame for path, frame in frames.items() if "Landscape" in path.name]
    assert len(turned) > 1
    assert max(np.abs(frame - turned[0]).mean() for frame in turned) < 3


def test_odd_files_agree_with_another_decoder():
    compared = 0
    for path in odd_files():
        with Image.open(path) as image:
            if image.has_transparency_data:
                continue  # OpenCV drops it; a viewer shows what is behind
        theirs = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        if path.name == "hopper_orientation_6.webp":  # OpenCV does not turn a WebP file
            theirs = np.rot90(theirs, -1)
        assert np.abs(read_image(path).astype(int) - theirs).mean() < 2, path
        compared += 1
    assert compared > 30
