"""A pipeline as one int8 graph, and how well that follows its classifier.

TensorFlow is loaded only if there is a float network to convert.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from edgedefense.data.calibration import Calibration
from edgedefense.data.images import Pixels, to_frame, to_unit_range
from edgedefense.networks.tflite.litert import LiteRt
from edgedefense.networks.tflite.original import answers_of
from edgedefense.simulators.direct import to_int8
from edgedefense.simulators.native_filters import native_filters
from edgedefense.specs.classifier import TFLITE, Classifier, read_card
from edgedefense.specs.defense import Defense
from edgedefense.specs.manifest import Agreement
from edgedefense.support.progress import Progress
from edgedefense.support.sizes import Size
from edgedefense.toolchain.int8_classifier import behind_network


def quantized(
    defense: Defense, classifier: Classifier, size: Size, photos: Calibration, progress: Progress
) -> tuple[bytes, list[str]]:
    """Also the names of the defense's layers."""

    def filtered() -> Iterator[Pixels]:
        for done, frame in enumerate(photos.frames):
            progress(f"{defense.name}: calibrating", done, len(photos.frames))
            yield defense.filtered(frame)

    progress(f"{defense.name}: converting", 0, 1)
    network, names = None, []
    if defense.network:
        from edgedefense.networks.defense_networks import for_channels, load_for_npu

        inner = load_for_npu(defense.network)
        network = for_channels(inner, classifier.channels)
        names = [layer.name for layer in (*inner.layers, *network.layers)]
    if classifier.is_int8:
        return behind_network(classifier, network, size, filtered()), names
    from edgedefense.networks.classifiers import load_as_saved
    from edgedefense.networks.range_evidence import require_suits
    from edgedefense.networks.user_models import standardised
    from edgedefense.toolchain.conversion import lowered
    from edgedefense.toolchain.quantization import quantize

    saved, span = load_as_saved(classifier), classifier.input_range
    if not classifier.is_published and np.allclose(classifier.black_and_white.T, span):
        frames = [to_frame(frame, *classifier.size or size) for frame in photos.frames]
        require_suits(saved, classifier.name, span, frames, are_users=photos.is_users)
    whole = lowered(network, standardised(saved, classifier), size)
    trained = card.training if (card := read_card(classifier.path)) else None
    return quantize(whole, filtered(), trained=trained, are_users=photos.is_users), names


def agreement_of(
    int8_tflite: bytes, defense: Defense, classifier: Classifier, frames: Sequence[Pixels]
) -> Agreement:
    pipeline, bare, agreed = LiteRt(int8_tflite), _bare(classifier), 0
    filters = native_filters(defense.filters)
    for frame in frames:
        answer = bare(to_frame(frame, *classifier.size or frame.shape[:2]))
        agreed += int(answer == pipeline(to_int8(filters(frame))).argmax())
    return {"agreed": agreed, "frames": len(frames)}


def _bare(classifier: Classifier) -> Callable[[Pixels], int]:
    if classifier.path.suffix.lower() == TFLITE:
        return answers_of(classifier)
    from edgedefense.networks.classifiers import classifier_graph

    graph = classifier_graph(classifier)
    return lambda frame: int(graph(to_unit_range(frame)[None]).numpy().argmax())
