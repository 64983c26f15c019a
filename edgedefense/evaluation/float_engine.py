"""One classifier in TensorFlow: alone, behind defenses, and as attackers see it."""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from edgedefense.attacks.attack import images_at_once
from edgedefense.attacks.victim import Victim
from edgedefense.data.images import Pixels, to_unit_range
from edgedefense.evaluation.pipelines import Pipeline
from edgedefense.networks.classifiers import classifier_graph
from edgedefense.networks.float_defense import FloatDefense
from edgedefense.specs.classifier import Classifier

_MOST_DEFENSES = 16
_LIGHT_WEIGHT_BYTES = 2 << 20  # below this, a call costs more than a few more images do


class FloatEngine:
    def __init__(self, classifier: Classifier) -> None:
        self._graph, self._lock = classifier_graph(classifier), threading.RLock()
        self._classifier, self._rough = classifier, dict[str, Victim]()
        self._victim_of = partial(Victim, as_published=classifier.is_published)
        self.bare_victim = self._victim_of(self._graph)
        self._defenses: dict[str, tuple[FloatDefense, Victim]] = {}
        self.weight_bytes = classifier.path.stat().st_size

    def keep_only_bare(self) -> None:
        with self._lock:
            self._defenses.clear()
            self._rough.clear()
            self.bare_victim.resized.clear()

    def bare_logits(self, image: Pixels) -> np.ndarray:
        return self._graph(to_unit_range(image)[None]).numpy()[0]

    def scorer_behind(self, pipeline: Pipeline) -> Callable[[Pixels], np.ndarray]:
        defense, _ = self.defended(pipeline)
        return lambda frames: np.concatenate([self._graph(defense(each)) for each in frames])

    def rough(self, pipeline: Pipeline) -> Victim:
        """Like the whole pipeline, but quicker and less exact."""
        with self._lock:
            defense, whole = self.defended(pipeline)
            if pipeline.float_identity not in self._rough:
                graph = classifier_graph(self._classifier, is_rough=True)
                at_once = images_at_once(pipeline.picture_shape)
                is_light = at_once > 1 and self.weight_bytes < _LIGHT_WEIGHT_BYTES
                self._rough[pipeline.float_identity] = self._victim_of(
                    lambda image: graph(defense.differentiable(image)),
                    at_once=2 * at_once if is_light else at_once,
                )
            return self._rough.get(pipeline.float_identity, whole)

    def defended(self, pipeline: Pipeline) -> tuple[FloatDefense, Victim]:
        """The pipeline's defense, and the whole as an adaptive attacker sees it."""
        with self._lock:
            if pipeline.float_identity not in self._defenses:
                if len(self._defenses) == _MOST_DEFENSES:
                    self._defenses.clear()
                defense, graph = (
                    FloatDefense(pipeline.defense, pipeline.classifier.channels),
                    self._graph,
                )
                whole = self._victim_of(lambda image: graph(defense.differentiable(image)))
                self._defenses[pipeline.float_identity] = defense, whole
            return self._defenses[pipeline.float_identity]
