import gymnasium as gym
import pytest

import masa_like
from masa_like import (
    Constraint,
    MasaLikeError,
    Monitor,
    PluginError,
    RiskBound,
    make_constraint,
    make_env,
    register_constraint,
    register_env,
)
from masa_like.plugins.registry import CONSTRAINTS, ENVIRONMENTS
from tests.support import Scripted, on_trace, rollout


@pytest.fixture(autouse=True)
def leave_the_registry_as_it_was(monkeypatch):
    for registry in (CONSTRAINTS, ENVIRONMENTS):
        monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    ids = set(gym.registry)
    yield
    for added in set(gym.registry) - ids:
        del gym.registry[added]


def odd(t):
    return {"odd"} if t % 2 else set()


def test_a_script_registers_an_environment_and_may_do_so_again():
    for horizon in (3, 5):
        register_env(
            "Counter",
            "tests.support:Scripted",
            label_fn=odd,
            cost_fn=len,
            horizon=horizon,
            constraint=make_constraint("cmdp", budget=2),
        )
    for env in (make_env("counter"), gym.make("masa_like/Counter-v0")):
        episode = rollout(env, [0] * 9)[-1]["constraint"]["episode"]
        assert episode == {"cum_cost": 3.0, "satisfied": 0.0}


def test_a_clash_names_both_providers():
    with pytest.raises(PluginError, match=f"{__name__!r} clashes with .* of 'masa_like'"):
        register_env("ColourGridWorld", Scripted)
    assert make_env("colour_grid_world").observation_space.n == 81


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"factory": "no_colon"}, "factory must be"),
        ({"horizon": 0}, "horizon must be"),
        ({"constraint": 3}, "constraint must be"),
        ({"name": ""}, "some text"),
    ],
)
def test_a_bad_registration_is_refused_at_once(arguments, message):
    with pytest.raises(MasaLikeError, match=message):
        register_env(**{"name": "bad", "factory": Scripted} | arguments)


def test_a_lazy_factory_that_points_at_nothing_says_so():
    register_env("lost", "tests.support:Nothing", constraint="cmdp")
    with pytest.raises(MasaLikeError, match=r"Cannot load 'tests\.support:Nothing'"):
        make_env("lost", cost_key="cost", budget=1)


class Careless(Monitor):
    def __init__(self, cost, verdict):
        self.cost, self.verdict = cost, verdict

    def initial(self):
        return 0

    def step(self, memory, labels, info):
        return memory, self.cost if labels else 0.0

    def satisfied(self, memory):
        return self.verdict

    def metrics(self, memory):
        return {"satisfied": 1.0, "own": 2}


def careless(*, cost=0.0, verdict=False):
    return Constraint(Careless(cost, verdict), RiskBound(0.0))


def test_a_registered_constraint_reports_under_its_name_and_cannot_overwrite_its_verdict():
    register_constraint("careless", careless)
    report = on_trace(["", "a"], "Careless", cost=2)[-1]["constraint"]
    assert report["type"] == "careless"
    assert report["episode"] == {"own": 2.0, "cum_cost": 2.0, "satisfied": 0.0}


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("options", [{"cost": -1.0}, {"cost": float("nan")}, {"verdict": "no"}])
def test_a_monitors_own_answers_are_checked(options, joint):
    constraint = careless(**options)
    with pytest.raises(MasaLikeError, match=r"cost must be|True or False"):
        on_trace(["", "a"], {"part": constraint} if joint else constraint)


def test_every_public_name_exists():
    assert all(getattr(masa_like, name) for name in masa_like.__all__)
    with pytest.raises(AttributeError):
        masa_like.nothing  # noqa: B018
