"""Small runs of training, and models made without any."""

import torch

from overfly.models.manifest import save_model
from overfly.planners.learned.features import FEATURE_VERSION
from overfly_export.learned.course import Course
from overfly_export.learned.network import INPUT_AXES, ActorCritic
from overfly_export.learned.play import Snapshot

TINY = {
    "imitation.rounds": 2,
    "imitation.steps": 40,
    "imitation.updates": 3,
    "imitation.batch": 16,
    "ppo.rounds": 3,
    "ppo.steps": 40,
    "ppo.jobs": 2,
    "ppo.critic_rounds": 1,
    "examination.episodes": 2,
    "examination.times": 1,
    "examination.simulations": 0,
}


def tiny_course(planner, game, changes=None, **more):
    return Course.of(planner, games=[game], **more).changed(TINY | (changes or {}))


def untrained(seed=0):
    torch.manual_seed(seed)
    return Snapshot.of(ActorCritic())


def save(path, onnx, planner="policy", **fields):
    usual = {"feature_version": FEATURE_VERSION, "inputs": INPUT_AXES, "command": "", "seed": 0, "scores": {}}
    save_model(path, onnx, ".onnx", planner=planner, **usual | fields)
    return path
