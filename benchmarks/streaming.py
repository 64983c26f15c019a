"""Time and peak memory of `evaluate` at 500 and at 5,000 different images.

python benchmarks/streaming.py [ATTACK]
"""

import os
import sys
import tempfile

from commands import measure, photos


def main(attack="fgsm"):
    for count in (500, 5000):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["EDGEDEFENSE_CACHE"] = f"{folder}/cache"
            settings = ["--defense", "fast", "--attack", attack, "--all-images"]
            seconds, mebibytes = measure("evaluate", "--data", photos(count), *settings)
            print(f"{count:,} images: {seconds:.0f} s, {mebibytes:,.0f} MiB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
