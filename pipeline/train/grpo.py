"""NoisyAgent on TRL's GRPO trainer: mixed rollouts, with advantages kept apart."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import datasets
import torch
from accelerate.utils import gather_object
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from perturb.pipeline.models.local.chat import OFFER, Chat, Unrenderable
from perturb.pipeline.models.local.decoding import Decoder
from perturb.pipeline.models.local.loading import context_length
from perturb.pipeline.models.local.parsing import TurnReader
from perturb.pipeline.train.environments import Replays
from perturb.pipeline.train.fitting import (
    common_arguments,
    fit,
    is_sharded,
    load_for_training,
    prepared,
    use_one_device,
)
from perturb.pipeline.train.rollout_noise import RolloutNoise, TaskSuccesses, advantages, noise_met
from perturb.pipeline.train.rollouts import Rollout, play_out
from perturb.pipeline.train.run_folder import Report, RunFolder
from perturb.pipeline.train.settings import GRPO_STEPS, TrainSettings, is_main_process
from perturb.pipeline.train.step.planning import Row
from perturb.pipeline.train.step.trainer import WholeSteps
from perturb.schemas import jsontext
from perturb.schemas.errors import UsageError
from perturb.schemas.model import Trajectory

_SCHEDULER = "scheduler.json"


def _success(reward: list[float], **_: Any) -> list[float]:
    return reward


class NoisyTrainer(WholeSteps, GRPOTrainer):  # type: ignore[misc]
    """A prompt is a task's number. A task's rollouts all stay in one process."""

    def __init__(
        self,
        rollout_noise: RolloutNoise,
        chat: Chat,
        settings: TrainSettings,
        folder: RunFolder,
        report: Report = lambda _: None,
    ) -> None:
        self._noise, self._chat, self._settings = rollout_noise, chat, settings
        self._reader, self.context = TurnReader(chat), context_length(settings.model)
        self._advantages: list[float] = []
        self._room: int | None = None
        arguments = GRPOConfig(
            **common_arguments(settings, folder),
            max_steps=settings.steps or GRPO_STEPS,
            lr_scheduler_type="constant",
            num_generations=settings.rollouts,
            temperature=settings.temperature,
            beta=0.0,
            loss_type="dapo",
            shuffle_dataset=False,
        )
        tasks = arguments.max_steps * arguments.generation_batch_size // settings.rollouts
        use_one_device(arguments, report)
        os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")  # of `rollout_func`
        super().__init__(
            model=load_for_training(settings),
            args=arguments,
            reward_funcs=_success,
            train_dataset=datasets.Dataset.from_dict({"prompt": list(map(str, range(tasks)))}),
            processing_class=chat.tokenizer,
            rollout_func=lambda prompts, _: self._roll_out(prompts),
        )

    def prepare(self, settings: TrainSettings) -> str | None:
        """A rollout ends where the model's context does, or where memory would."""
        reason, turn = super().prepare(settings), settings.max_new_tokens
        if not self.fits(2 * turn, turn):
            raise self.too_large("even a short rollout", 2 * turn, turn, "lower --max-new-tokens")
        self._room = self.longest() - turn
        self.context = min(self.context or self._room, self._room)
        return reason

    def has_room_for(self, logged: Trajectory) -> bool:
        chat = self._chat
        try:
            tokens = len(chat.encode(chat.render(chat.fitted(logged))))
        except Unrenderable:
            return False
        return not self.context or tokens + self._settings.max_new_tokens < self.context

    def _roll_out(self, prompts: list[str]) -> dict[str, Any]:
        size = self._settings.rollouts
        set_ups = [self._noise.set_up(int(prompt)) for prompt in prompts[::size]]
        rollouts = [Rollout(one, self._chat) for set_up in set_ups for one, _ in set_up]
        self._play(rollouts)
        rewards = [rollout.reward for rollout in rollouts]
        noises = [noise for set_up in set_ups for noise in noise_met(set_up)]
        self._advantages = advantages(rewards, list(zip(prompts, noises, strict=True)))
        outcomes = []
        for start in range(0, len(rewards), size):
            own, met = rewards[start : start + size], noises[start : start + size]
            clean = met.count(None)  # the noisy rollouts come last
            outcomes.append(TaskSuccesses(met[-1], own[:clean], own[clean:]))
        figures = self._noise.record(gather_object(outcomes)) | {
            "calls": fmean(rollout.episode.calls for rollout in rollouts),
            "with_advantage": fmean(advantage != 0 for advantage in self._advantages),
        }
        for name, value in figures.items():
            self._metrics["train"][name].append(value)
        return {
            "prompt_ids": [rollout.prompt for rollout in rollouts],
            "completion_ids": [rollout.completion for rollout in rollouts],
            "env_mask": [list(map(int, rollout.is_own)) for rollout in rollouts],
            "logprobs": None,
            "reward": rewards,
        }

    def _play(self, rollouts: list[Rollout]) -> None:
        settings, longest = self._settings, max(len(rollout.prompt) for rollout in rollouts)
        stops, limit = self._chat.stop_ids, settings.max_new_tokens
        if self._room and longest > self._room:
            remedy = "shorten the task's prompt and tools"
            raise self.too_large("a rollout", longest + limit, longest + limit, remedy)
        at_once = None
        if self.learner:
            self.learner.checkpoint(0)  # some versions drop the cache of a checkpointed layer
            at_once = self.learner.memory.tokens_to_generate()
        with self.accelerator.autocast():
            decoder = Decoder(self.model, stops, limit, settings.temperature, at_once)
            play_out(rollouts, decoder, self._reader, self.context)

    def _generate_and_score_completions(self, inputs: Any) -> Any:
        """TRL pools a task's rollouts, and has no hook for anything else."""
        batch = super()._generate_and_score_completions(inputs)
        batch["advantages"] = batch["advantages"].new_tensor(self._advantages)
        return batch

    def rows_in(self, batch: Any, count: Any) -> Iterator[Row]:
        """A rollout is used once, so its ratio of probabilities is 1 and is never clipped.

        DAPO's gradient is then that of the cross-entropy, weighted by the advantage. The many
        rollouts that have none are not read at all.
        """
        ids = torch.cat([batch["prompt_ids"], batch["completion_ids"]], 1).cpu()
        is_real = torch.cat([batch["prompt_mask"], batch["completion_mask"]], 1).bool().cpu()
        is_own = torch.cat([0 * batch["prompt_mask"], batch["tool_mask"]], 1).cpu()
        weight = self.args.world_size / max(float(batch["num_items_in_batch"]), 1)
        for row, advantage in enumerate(batch["advantages"].tolist()):
            tokens, own = (part[row, is_real[row]].numpy() for part in (ids, is_own))
            yield Row(tokens, advantage * weight * own[1:])

    def logged_loss(self, loss: torch.Tensor, rows: list[Row]) -> torch.Tensor:
        """TRL's figure, in which each ratio counts as 1."""
        return loss.new_tensor(-sum(float(row.weights.sum()) for row in rows))


class _SchedulerKeeper(TrainerCallback):  # type: ignore[misc]
    def __init__(self, rollout_noise: RolloutNoise, folder: RunFolder) -> None:
        self._scheduler, self._folder = rollout_noise.scheduler, folder

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        if checkpoint := self._folder.last_checkpoint():
            self._scheduler.restore(jsontext.loads((Path(checkpoint) / _SCHEDULER).read_bytes()))

    def on_save(self, _: Any, state: Any, __: Any, **___: Any) -> None:
        self._save(state, self._folder.checkpoint(state.global_step))

    def on_train_end(self, _: Any, state: Any, __: Any, **___: Any) -> None:
        self._save(state, self._folder.path)

    def _save(self, state: Any, folder: Path) -> None:
        if state.is_world_process_zero:
            (folder / _SCHEDULER).write_bytes(jsontext.utf8(self._scheduler.state()))


def run_grpo(
    rollout_noise: RolloutNoise,
    chat: Chat,
    settings: TrainSettings,
    folder: RunFolder,
    report: Report,
) -> dict[str, Any]:
    if is_sharded():
        # Each process generates for as many turns as its own episodes take.
        raise UsageError("GRPO needs whole weights in each process; use DDP, with LoRA if need be")
    if not chat.keeps_calls():
        raise UsageError(f"the chat template rewrites a call once it has a result; {OFFER}")
    chat.think_by_default(settings.thinking)
    if rollout_noise.warning and is_main_process():
        report({"warning": rollout_noise.warning})
    make = partial(NoisyTrainer, rollout_noise, chat, settings, folder, report)
    with prepared(make, settings, report) as trainer:
        if isinstance(replays := rollout_noise.environments, Replays):
            replays.fits = trainer.has_room_for
        if trainer.context != context_length(settings.model) and trainer.is_world_process_zero():
            report({"note": f"Memory allows rollouts of up to {trainer.context:,} tokens."})
        trainer.add_callback(_SchedulerKeeper(rollout_noise, folder))
        facts = {"rollouts": len(trainer.train_dataset) * settings.rollouts}
        return fit(trainer, folder, report, facts)
