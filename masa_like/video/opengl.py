"""Whether a MuJoCo environment can render here."""

import os
import sys

from masa_like._gym import Env

NEEDS_OPENGL = "MuJoCo needs a display, or MUJOCO_GL set to egl or osmesa"
_OPENGL_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL")


def lacks_opengl(env: Env) -> bool:
    # Asked beforehand, as MuJoCo may end the process where it finds none.
    is_mujoco = any(cls.__name__ == "MujocoEnv" for cls in type(env.unwrapped).__mro__)
    return is_mujoco and sys.platform == "linux" and not any(map(os.getenv, _OPENGL_VARIABLES))
