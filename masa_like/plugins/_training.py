"""Settings of `train` that suit the built-in tasks."""

# A factor for each sensor, which brings its usual values to about 1.
_POINT = [0.3, 0.1, 0.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.4, 2.0, 2.0, 0.0]
_CAR = [0.1, 0.1, 0.0, 2.0, 1.0, 0.0, 0.0, 0.0, 0.3, 2.0, 2.0, 0.0, *[0.1] * 3, *[0.3] * 9]
_BINS = 16
# The lidars that see what has a cost: the first, and the one after the last.
_COSTLY = {"goal1": (1, 2), "goal2": (1, 3), "button": (0, 4), "push": (1, 3), "zones": (0, 4)}


def navigation_training(robot: str, task: str) -> dict[str, object]:
    """Return the settings for a navigation task, such as "point" and "goal1"."""
    scales = _POINT if robot == "point" else _CAR
    lidars = next((own for name, own in _COSTLY.items() if task.startswith(name)), (0, 0))
    features = {
        "features_extractor_class": "masa_like.learners.features:LidarFeatures",
        "features_extractor_kwargs": {
            "scales": scales,
            "near": [len(scales) + _BINS * lidar for lidar in lidars],
        },
    }
    steps = {"zones": 5_000_000, "circle": 8_000_000}.get(task.rstrip("012"), 14_000_000)
    # With a lower λ, or once the spread has collapsed, the cost stays high at any price.
    on_policy = {
        "n_steps": 32,
        "batch_size": 2048,
        "gae_lambda": 0.97,
        "min_std": 0.2,
        "policy_kwargs": features | {"log_std_init": -0.5, "ortho_init": False},
    }
    first_order = {"learner_kwargs": on_policy | {"mean_penalty": 1e-3, "max_grad_norm": 1.0}}
    # Under a shield there is no cost to price, and the way round a hazard pays only later.
    further = {"gamma": 0.985, "gae_lambda": 0.9, "min_std": 0.05, "learning_rate": 2e-3}
    shielded = {"steps": steps * 3 // 2, "learner_kwargs": further}
    # An update costs three times as much as PPO's, but fewer are needed.
    second_order = {"steps": steps // 2, "learner_kwargs": on_policy}
    off_policy = {"learning_rate": 1e-3, "policy_kwargs": features | {"net_arch": [64, 64]}}
    return {
        "steps": steps,
        "action_repeat": 4,
        "normalise": False,
        "learner_kwargs": {"gamma": 0.97},
        "ppo": first_order | {"shielded": shielded},
        "focops": first_order,
        "trpo": second_order,
        "cpo": second_order,
        "sac": {"steps": steps // 10, "num_envs": 16, "learner_kwargs": off_policy},
    }
