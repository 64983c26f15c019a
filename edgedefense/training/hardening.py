"""Adversarial training of a classifier, from the first step to its file."""

from concurrent.futures import Executor, ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path

import keras
import numpy as np

from edgedefense.data.images import to_unit_range
from edgedefense.errors import JobError
from edgedefense.specs.catalog import DEFAULT_EPOCHS
from edgedefense.specs.weights_file import Check, TrainingRecord
from edgedefense.support.files import digest_of
from edgedefense.support.parallel import core_count
from edgedefense.support.progress import Progress
from edgedefense.training.adversarial_step import AdversarialStep, Part
from edgedefense.training.adversaries import Adversary, MaskAdversary, PixelAdversary
from edgedefense.training.backends import backend
from edgedefense.training.checkpoint import Checkpoint
from edgedefense.training.classifier_file import layer_ranges, write_classifier
from edgedefense.training.hardening_job import HardeningJob
from edgedefense.training.labelled_frames import LabelledFrames
from edgedefense.training.normalised import NormalisedModel
from edgedefense.training.starting_model import starting_model
from edgedefense.training.watch import CHECKS, Watch
from edgedefense.training.weight_average import WeightAverage

_NEW_RATE, _TRAINED_RATE = 0.08, 0.04
_FEWEST_DEFAULT_STEPS, _WARM_UP_STEPS = 600, 50
_STEPS_AT_NEW_RATE = 400
_EPS_RAMP = 0.15  # of the run
_BATCHES, _PIXELS_PER_BATCH, _BATCHES_PER_EPOCH = (256, 128, 64, 32), 1 << 20, 32
_SMALLEST_PART = 16  # fewer images give poor statistics for the normalisation
_STEPS_AFTER_COLLAPSE = 3
_FRAMES_FOR_RANGES = 1000
_AVERAGED_FROM, _STEPS_PER_SAMPLE, _STEPS_TO_SETTLE = 0.5, 10, 20


class Hardening:
    """A step depends only on the seed and its number, so a run of --epochs resumes exactly."""

    def __init__(self, job: HardeningJob, frames: LabelledFrames) -> None:
        self._job, self._frames, recipe, images = job, frames, job.recipe, len(frames.to_train_on)
        has_gpu, self._is_bfloat16 = backend.has_gpu(), backend.prefers_bfloat16()
        precision = "bfloat16" if self._is_bfloat16 else "float32"
        most = min(_PIXELS_PER_BATCH / np.prod(job.frame_size), images / _BATCHES_PER_EPOCH)
        self._batch = min(
            recipe.batch or next((n for n in _BATCHES if n <= most), _BATCHES[-1]), images
        )
        self._parts = 1 if has_gpu else max(min(core_count(), self._batch // _SMALLEST_PART), 1)
        earlier = job.continued
        self._steps_before = earlier.get("steps_before", 0) + earlier.get("steps", 0)
        usual_rate = _TRAINED_RATE if job.classifier else _NEW_RATE
        self._rate = recipe.rate or earlier.get("rate", usual_rate)
        self._steps_per_epoch = images // self._batch
        usual = max(DEFAULT_EPOCHS * self._steps_per_epoch, _FEWEST_DEFAULT_STEPS)
        self._steps = (
            max(round(recipe.epochs * self._steps_per_epoch), 1) if recipe.epochs else usual
        )
        self._order = lru_cache(1)(self._shuffled)
        self._soft_labels: np.ndarray | None = None

        plain, self._described = starting_model(job)
        ends, inputs = self._described.black_and_white, self._inputs(0)
        self._model = NormalisedModel(plain, inputs, precision, is_trained=bool(job.classifier))
        self._adversary: Adversary = (
            MaskAdversary(recipe.masks, job.frame_size)
            if recipe.masks
            else PixelAdversary(recipe.eps_levels)
        )
        attack_steps = recipe.attack_steps or self._adversary.usual_steps
        self._step = AdversarialStep(self._model, self._adversary, ends, self._parts)
        self._watch = Watch(self._step, frames, -(-self._batch // self._parts))
        self._attack_steps = keras.Variable(np.int32(attack_steps), dtype="int32", trainable=False)
        self._average = WeightAverage(self._step.weights if recipe.average else [])
        start = job.classifier.identity if job.classifier else None
        origin = job.classifier.hardening.get("hardened_from", start) if job.classifier else None
        self._settings = recipe.threat | TrainingRecord(
            hardened_from=origin,
            start_sha256=start,
            data_sha256=digest_of([frames.sha256, job.class_names]),
            frame_size=list(job.frame_size),
            epochs=recipe.epochs,
            minutes=recipe.minutes,
            batch=self._batch,
            rate=self._rate,
            attack_steps=attack_steps,
            flips=recipe.flips,
            teacher=job.teacher.identity if job.teacher else None,
            erase=recipe.erase,
            average=recipe.average,
            width=recipe.width,
            seed=recipe.seed,
        )

    def write(self, path: Path, record: TrainingRecord) -> None:
        model, batches = self._model.folded(), -(-_FRAMES_FOR_RANGES // self._batch)
        ranges = layer_ranges(model, map(self._inputs, range(min(batches, self._steps_per_epoch))))
        write_classifier(path, model, self._described, record | ranges)

    def run(self, progress: Progress) -> TrainingRecord:
        """It ends with the best weights that it saw, or fails."""
        step, watch = self._step, self._watch
        state = [*step.weights, *step.optimizer_state, *watch.state, self._attack_steps]
        state += self._average.state if self._job.recipe.average else []
        if teacher := self._job.teacher:
            from edgedefense.training.teacher import soft_labels  # which needs TensorFlow

            self._soft_labels = soft_labels(teacher, self._frames, progress)
        saved = Checkpoint(self._job.output.checkpoint(), "harden", self._settings, state)
        try:
            steps = self._train(saved, progress)
            watch.require_learned()
        except JobError:
            saved.path.unlink(missing_ok=True)
            raise
        watch.restore_best()
        return {
            **self._settings,
            "bfloat16": self._is_bfloat16,
            "steps": steps,
            "steps_before": self._steps_before,
            "epochs": round(steps / self._steps_per_epoch, 2),
            "attack_steps": self._attack_steps_now,
            "seconds": round(saved.seconds),
            "checks": watch.checks,
            "kept": watch.best,
            "photos": len(self._frames.to_train_on),
            "held_aside_images": len(self._frames.held_aside),
            "seen": sorted({*self._frames.seen, *self._job.seen_by_teacher}),
        }

    @property
    def _attack_steps_now(self) -> int:
        return int(self._attack_steps.numpy())

    def _train(self, saved: Checkpoint, progress: Progress) -> int:
        recipe, done, checks = self._job.recipe, saved.resume(), self._watch.checks

        def share_done() -> float:
            return saved.seconds / (60 * recipe.minutes) if recipe.minutes else done / self._steps

        # One pool for the whole run, since oneDNN prepares its kernels for each thread.
        with ThreadPoolExecutor(self._parts) as pool:
            while (share := share_done()) < 1 or not done:
                done += 1
                self._take_step(pool, done, share, self._rate_at(done) * max(1 - share, 0))
                if recipe.average and share >= _AVERAGED_FROM and done % _STEPS_PER_SAMPLE == 0:
                    self._average.add_latest()
                if len(checks) + 1 < CHECKS and len(checks) + 1 <= share_done() * CHECKS < CHECKS:
                    checks = self._check(done, is_last=False)
                saved.keep(done, is_last=False)
                found = " ({clean:.0f}% clean, {attacked:.0f}% attacked)"
                task = "hardening" + (found.format(**checks[-1]) if checks else "")
                progress(task, min(int(1000 * share_done()), 1000), 1000)
            if not checks or checks[-1]["step"] < done:
                if recipe.average:
                    self._end_on_the_average(pool, done)
                self._check(done, is_last=True)
        saved.keep(done, is_last=True)
        return done

    def _take_step(self, pool: Executor, step: int, share: float, rate: float) -> None:
        strength = 1 if self._steps_before else min(share / _EPS_RAMP, 1)
        parts = [partial(self._draw, step - 1, part) for part in range(self._parts)]
        tries = self._attack_steps_now if share >= self._adversary.searches_from else 1
        if not np.isfinite(self._step(pool, parts, strength, tries, rate, step)):
            raise JobError(f"training diverged at step {step}; try a lower --rate")

    def _end_on_the_average(self, pool: Executor, done: int) -> None:
        """Steps at a rate of zero then measure the normalisation's statistics for it."""
        self._average.add_latest()
        self._average.put_in_place()
        for step in range(done + 1, done + 1 + _STEPS_TO_SETTLE):
            self._take_step(pool, step, share=1, rate=0)

    def _rate_at(self, step: int) -> float:
        """A new network starts at a rate that suits short runs, and would unlearn in long ones."""
        is_slowed = self._steps_before or not self._job.classifier
        slowed = (_STEPS_AT_NEW_RATE / (self._steps_before + step)) ** 0.5 if is_slowed else 1
        warmed = min(step / _WARM_UP_STEPS, 1)
        return self._rate * warmed * min(slowed, 1)

    def _check(self, done: int, *, is_last: bool) -> list[Check]:
        """After a collapse it goes back to the best weights, and on with a stronger attack."""
        watch = self._watch
        watch.check(done)
        if watch.has_collapsed:
            if is_last or self._attack_steps_now >= _STEPS_AFTER_COLLAPSE:
                raise JobError(
                    f"training collapsed, so nothing was written: accuracy under attack fell from "
                    f"{watch.best['attacked']:.0f}% to {watch.checks[-1]['attacked']:.0f}% of the "
                    "held-aside images; try a lower --rate or more --attack-steps"
                )
            watch.restore_best()
            self._attack_steps.assign(_STEPS_AFTER_COLLAPSE)
        return watch.checks

    def _shuffled(self, epoch: int) -> np.ndarray:
        random = np.random.default_rng([self._job.recipe.seed, epoch])
        return random.permutation(self._frames.to_train_on)

    def _inputs(self, batch: int) -> np.ndarray:
        """Training frames as they are, in the model's own input range."""
        black, white = self._described.black_and_white.astype(np.float32)
        frames = self._frames.stacked(self._order(0)[batch * self._batch :][: self._batch])
        return black + to_unit_range(frames) * (white - black)

    def _draw(self, step: int, part: int) -> Part:
        (epoch, place), recipe = divmod(step, self._steps_per_epoch), self._job.recipe
        numbers = self._order(epoch)[place * self._batch :][: self._batch][part :: self._parts]
        random = np.random.default_rng([recipe.seed, step, part, 1])
        frames = self._frames.varied(numbers, random, flips=recipe.flips, erase=recipe.erase)
        drawn, soft = self._adversary.draw(frames.shape, random), self._soft_labels
        return frames, self._frames.labels[numbers], drawn, None if soft is None else soft[numbers]
