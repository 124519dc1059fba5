import gymnasium as gym
import numpy as np
import pytest

from masa_like import (
    LabelCost,
    LimitError,
    NoModelError,
    evaluate,
    least_risk,
    make_constraint,
    make_env,
    verify,
)
from masa_like.wrappers import LagrangianWrapper, NormWrapper, OneHotObsWrapper
from tests import brute_force as brute
from tests.reference import cases


@pytest.mark.parametrize("case", cases("ltl_risks"), ids=lambda case: case["env"])
def test_risks_match_the_reference(case):
    env = make_env(case["env"], "ltl_safety", case["horizon"], formula=case["formula"])
    assert verify(env, "uniform").violation_probability.value == pytest.approx(
        case["uniform"], 1e-9
    )
    assert least_risk(env) == pytest.approx(case["least"], rel=1e-7, abs=0)


@pytest.mark.parametrize("kind", brute.CONSTRAINTS)
@pytest.mark.parametrize("seed", range(4))
def test_figures_match_every_path_through_the_real_stack(seed, kind):
    env = brute.small_env(seed, kind)
    policy = np.random.default_rng(seed).dirichlet([1, 1], (3, env.observation_space.n))
    tree, report = brute.episode_tree(env), verify(env, policy)

    def mean(figure):
        value = brute.expectation(tree, figure, lambda t, obs, values: policy[t, obs] @ values)
        return pytest.approx(value, abs=1e-12)

    assert report.expected_return.value == mean(brute.episode_return)
    for name, part in [(None, report), *report.constraints.items()]:

        def episode(info, name=name):
            return (info["constraints"][name] if name else info["constraint"])["episode"]

        assert part.expected_cost.value == mean(lambda info: episode(info)["cum_cost"])
        assert part.violation_probability.value == mean(lambda info: 1 - episode(info)["satisfied"])
    assert least_risk(env) == pytest.approx(brute.expectation(tree, brute.failure, brute.least))


def hole(obs):
    return {"hole"} if obs in (5, 7, 11, 12) else set()


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_env("FrozenLake-v1", "pctl", 12, label_fn=hole, cost_fn=len, alpha=0.1),
        lambda: make_env("media_streaming", "cmdp", 25, budget=1),
        lambda: make_env("grid_world", "prob", 9, alpha=0.2, env_kwargs={"layout": "SX.\n.LT"}),
    ],
)
def test_figures_match_a_long_simulation_of_the_real_stack(make):
    env = make()
    n = env.action_space.n
    exact = verify(env)
    # A function is never batched, so this steps every wrapper.
    sampled = evaluate(env, lambda _: np.random.randint(n), episodes=3000, confidence=0.999)
    assert "seed" in sampled.per_episode
    for name in ("expected_return", "expected_cost", "violation_probability"):
        interval, truth = getattr(sampled, name), getattr(exact, name)
        assert interval.low <= truth.low == truth.value == truth.high <= interval.high


def test_the_verdict_follows_the_kind_of_bound():
    def verdict(kind, **options):
        return verify(make_env("media_streaming", kind, **options)).verdict

    assert (verdict("cmdp", budget=3.1), verdict("cmdp", budget=3.2)) == ("violated", "holds")
    risk = verify(make_env("media_streaming")).violation_probability.value
    assert (verdict("pctl", alpha=risk - 1e-6), verdict("pctl", alpha=risk)) == (
        "violated",
        "holds",
    )
    both = {
        "cost": make_constraint("cmdp", budget=3.2),
        "risk": make_constraint("pctl", alpha=0.01),
    }
    assert verdict(both) == "violated"


def test_a_risk_too_small_for_a_float_is_not_zero():
    layout = "S" + "." * 150 + "L"
    env = make_env(
        "grid_world", "pctl", 160, alpha=0, env_kwargs={"layout": layout, "slip_prob": 1e-3}
    )
    assert verify(env, np.zeros(152)).verdict == "violated"
    assert least_risk(env) > 0


def test_real_costs_leave_out_only_the_figure_that_has_no_finite_form():
    costs = np.sqrt(np.arange(2, 22))
    options = {"label_fn": lambda s: {str(s)}, "cost_fn": lambda labels: costs[int(*labels)]}
    env = make_env("media_streaming", "cmdp", budget=200, **options)
    report = verify(env)
    sampled = evaluate(env, episodes=20_000, confidence=0.999, mode="batched")
    assert report.violation_probability is None
    assert "Arbitrary real costs" in report.warnings[0]
    assert sampled.expected_cost.low < report.expected_cost.value < sampled.expected_cost.high
    assert report.verdict == "holds"


def test_wrappers_that_are_known_to_be_harmless_are_seen_through():
    wrappers = [LagrangianWrapper, OneHotObsWrapper, gym.wrappers.RecordEpisodeStatistics]
    wrapped = make_env("media_streaming", wrappers=wrappers)
    plain = verify(make_env("media_streaming"), lambda level: int(level < 5))
    seen = verify(wrapped, lambda one_hot: int(one_hot.argmax() < 5))
    assert (seen.expected_return, seen.expected_cost) == (
        plain.expected_return,
        plain.expected_cost,
    )


def flipped(env):
    return gym.wrappers.TransformAction(env, lambda action: 1 - action, None)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: make_env("cartpole"), "no finite model"),
        (lambda: make_env("media_streaming", wrappers=[flipped]), "TransformAction"),
        (lambda: make_env("media_streaming", wrappers=[OneHotObsWrapper, NormWrapper]), "NormW"),
        (lambda: make_env("media_streaming", shield=True), "shield"),
        (lambda: make_env("media_streaming", label_fn=lambda obs, action: ()), "reads action"),
        (lambda: make_env("FrozenLake-v1", "cmdp", cost_key="prob", budget=1), "reads `info`"),
        (
            lambda: make_env(
                flipped(gym.make("FrozenLake-v1")), "cmdp", label_fn=hole, cost_fn=len, budget=1
            ),
            "TransformAction",
        ),
    ],
)
def test_without_a_true_model_the_error_points_to_evaluate(make, cause):
    with pytest.raises(NoModelError, match=f"{cause}.*evaluate"):
        verify(make())


def test_a_product_past_the_limit_is_refused():
    with pytest.raises(LimitError, match="past the limit"):
        verify(make_env("mini_pacman", horizon=90_000, cost_fn=LabelCost("ghost")))


def test_the_least_risk_per_state_is_that_of_starting_there():
    risks = least_risk(make_env("media_streaming", horizon=1), per_state=True)
    # Empty at once; one step from empty, if nothing arrives and a packet is played; out of reach.
    assert risks.tolist() == pytest.approx([1, 0.1 * 0.7, *[0] * 18])
