"""The Cortex-M55's instructions for one `paper` frame, with Helium and without, counted in QEMU.

python benchmarks/helium.py [BUILD]
"""

import shutil
import sys
import tempfile
from pathlib import Path

from edgedefense import api
from edgedefense.build_folder import ELF, Build, open_build
from edgedefense.files import sha256_of
from edgedefense.simulators.instruction_count import count_instructions
from edgedefense.toolchain.compiler import linker_for


def count(build, folder, helium):
    project = shutil.copytree(build.folder / "firmware", folder / "firmware")
    with linker_for(project, helium=helium) as link:
        link((project / "generated" / "memory.ld").read_text(), folder / ELF)
    relinked = Build(folder, build.manifest | {"files": {ELF: sha256_of(folder / ELF)}})
    return count_instructions(relinked)[0]


def main(build=None):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        opened = open_build(Path(build or api.build(folder / "build", defense="paper")["build"]))
        vector, scalar = (count(opened, folder / str(on), on) for on in (True, False))
    for counts in (vector, scalar):
        counts["both filters"] = counts["jpeg"] + counts["wavelet"]
    print("| Stage | With Helium | Without | Ratio |\n|---|---|---|---|")
    for stage, fewer in vector.items():
        print(f"| {stage} | {fewer:,} | {scalar[stage]:,} | {scalar[stage] / fewer:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
