"""Choosing between the array engine and single stacks, for the copies of a task."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from multiprocessing import get_all_start_methods
from typing import Any

from gymnasium.vector import AutoresetMode

from masa_like._checks import one_of, scalar, whole_number
from masa_like._gym import Env, VectorEnv, layers
from masa_like.errors import (
    USE_EVALUATE,
    InvalidTypeError,
    InvalidValueError,
    LimitError,
    NoModelError,
)
from masa_like.stack.scan import Match
from masa_like.vector.batched import BatchedVectorEnv
from masa_like.vector.stepped import AsyncEnv, SyncEnv
from masa_like.vector.wrappers import batched_under
from masa_like.wrappers.lagrangian import LagrangianWrapper, share_controller
from masa_like.wrappers.observations import FlattenDictObsWrapper, OneHotObsWrapper

Wrappers = Sequence[Callable[[Any], Any]]

_AUTORESET_MODES = {mode.name.lower(): mode for mode in AutoresetMode}
_MOST_COPIES = {"batched": 10_000_000, "sync": 100_000, "async": 4_096}
_ONE_FOR_EACH = "Pass its name, or a function that makes a new environment on each call."


def vector_of(
    make: Callable[[int, Wrappers], Env],
    wrappers: Wrappers,
    is_made: bool,
    num_envs: int | None,
    mode: str,
    autoreset_mode: AutoresetMode | str,
    context: str | None,
) -> VectorEnv:
    """Return the vector that `make_vec_env` describes.

    `make` gives the stack of a copy, by its number, under some wrappers. `is_made` says that the
    environment inside is one that the caller made.
    """
    num_envs = whole_number("num_envs", scalar(num_envs))
    mode = one_of("mode", mode, ("auto", "batched", "sync", "async"))
    autoreset = _autoreset_mode(autoreset_mode)
    if context is not None:
        one_of("context", context, get_all_start_methods())
        if mode != "async":
            raise InvalidTypeError("context= would have no effect without mode='async'.")
    _check_count(num_envs, "batched" if mode == "auto" else mode)
    wrappers, lagrangian = _without_lagrangian(wrappers)

    def makers(mode: str) -> list[Callable[[], Env]]:
        _check_count(num_envs, mode)
        # To copy it is no way out: a label_fn that refers to the original would judge that.
        if is_made and (num_envs > 1 or mode == "async"):
            raise InvalidTypeError(
                f"The copies cannot share an environment that is already made. {_ONE_FOR_EACH} "
                "Or pass mode='batched', if it is a finite model whose labels never change."
            )
        return [partial(make, copy, wrappers) for copy in range(num_envs)]

    with ExitStack() as on_error:  # The caller would never get hold of what was made.
        envs: VectorEnv | None = None
        if mode == "async":
            envs = on_error.enter_context(closing(AsyncEnv(makers(mode), autoreset, context)))
            _refuse_lagrangians(envs)
        else:
            first = on_error.enter_context(closing(make(0, wrappers)))
            if mode != "sync":
                envs = _batched(first, wrappers, num_envs, autoreset, mode)
            envs = envs or _in_turn(first, makers("sync"), autoreset)
        envs = envs if lagrangian is None else lagrangian(envs)
        on_error.pop_all()
    return envs


def _batched(
    env: Env, wrappers: Wrappers, num_envs: int, autoreset: AutoresetMode, mode: str
) -> VectorEnv | None:
    match = Match.INFOS if mode == "auto" else Match.STEPS
    try:
        if wrappers:
            return batched_under(env, wrappers, num_envs, autoreset, match)
        return BatchedVectorEnv(env, num_envs, autoreset, match)
    except NoModelError as error:
        if mode == "auto":
            return None
        why = str(error).replace(USE_EVALUATE, "").strip()
        raise NoModelError(f"This cannot be batched. {why} Use mode='sync'.") from error


def _in_turn(first: Env, makers: list[Callable[[], Env]], autoreset: AutoresetMode) -> VectorEnv:
    envs = SyncEnv([lambda: first, *makers[1:]], autoreset_mode=autoreset)
    envs.env_fns = makers
    if len({id(env.unwrapped) for env in envs.envs}) < len(makers):
        raise InvalidValueError(f"The copies would share one environment. {_ONE_FOR_EACH}")
    share_controller(envs.envs)
    return envs


def _refuse_lagrangians(envs: AsyncEnv) -> None:
    if any(envs.call("has_wrapper_attr", "multipliers")):
        raise InvalidValueError(
            "A LagrangianWrapper in a worker process cannot share its multipliers with the other "
            "copies. Take it off them, and wrap the vector: LagrangianWrapper(make_vec_env(...))."
        )


def autoreset_of(envs: VectorEnv, told: AutoresetMode | str | None = None) -> AutoresetMode:
    """Return a vector's autoreset mode. A wrong guess would leave last states unjudged."""
    # The attribute comes first: some of Gymnasium's vectors share one `metadata` among them.
    declared = (getattr(layer, "autoreset_mode", None) for layer in layers(envs))
    own = next(filter(None, declared), envs.metadata.get("autoreset_mode"))
    modes = {_autoreset_mode(each) for each in (own, told) if each is not None}
    if len(modes) != 1:
        raise InvalidValueError(
            f"The vector's autoreset mode is {own}. Leave autoreset_mode out."
            if modes
            else "The vector does not say when it resets a copy. Pass autoreset_mode=."
        )
    return modes.pop()


def _autoreset_mode(given: object) -> AutoresetMode:
    for mode in AutoresetMode:
        if given in (mode, mode.value):
            return mode
    return _AUTORESET_MODES[one_of("autoreset_mode", given, _AUTORESET_MODES)]


def _check_count(num_envs: int, mode: str) -> None:
    if num_envs > (most := _MOST_COPIES[mode]):
        raise LimitError(
            f"num_envs={num_envs:,} is more than the {most:,} copies that the {mode} mode takes. "
            "Use fewer copies for more steps."
        )


def _without_lagrangian(wrappers: Wrappers) -> tuple[Wrappers, Callable[[object], Any] | None]:
    """Take out a `LagrangianWrapper` that can go around the vector without changing a reward."""
    for at, wrapper in reversed(list(enumerate(wrappers))):
        if (wrapper.func if isinstance(wrapper, partial) else wrapper) is LagrangianWrapper:
            return [*wrappers[:at], *wrappers[at + 1 :]], wrapper
        if wrapper not in (FlattenDictObsWrapper, OneHotObsWrapper):
            break
    return wrappers, None
