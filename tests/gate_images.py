"""Images for the project's own accuracy gate: crops of photos that come inside scikit-image.

They are model-labelled, by the bare float MobileNet-V2, so their scores show a regression and are
never a figure to publish. After a change that is meant to move them, run this file and commit
gate/.
"""

import shutil
import tempfile
from pathlib import Path

from PIL import Image

from edgedefense import api
from edgedefense.sample_photos import sample_frames

LABELS = Path(__file__).parent / "gate" / "labels.csv"
BASELINE = LABELS.with_name("baseline.json")
PHOTOS = ("coffee.png", "chelsea.png")
CROPS = 40
SETTINGS = {"attacks": ["fgsm", "pgd"], "steps": 4}


def write_images(folder):
    folder.mkdir()
    frames = sample_frames(PHOTOS, CROPS, 299, 299)
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{index:02}.png", compress_level=1)
    shutil.copy(LABELS, folder)
    return folder


def main():
    from edgedefense.images import to_unit_range
    from edgedefense.networks.classifiers import load_classifier

    classifier, frames = load_classifier("mobilenet-v2"), sample_frames(PHOTOS, CROPS, 299, 299)
    labels = (classifier(to_unit_range(frame)[None]).numpy().argmax() for frame in frames)
    LABELS.write_text(
        "filename,label\n" + "".join(f"{n:02}.png,{c}\n" for n, c in enumerate(labels))
    )
    with tempfile.TemporaryDirectory() as name:
        build = api.build(Path(name) / "build")["build"]
        api.evaluate(
            write_images(Path(name) / "data"), build=build, save_baseline=BASELINE, **SETTINGS
        )


if __name__ == "__main__":
    main()
