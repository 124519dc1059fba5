"""Makes videos/demo.mp4 and docs/images/demo.gif. Run it as `python docs/make_demo.py`."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from moviepy.config import FFMPEG_BINARY

from masa_like import make_env

ROOT = Path(__file__).parents[1]
LEFT, RIGHT, DOWN, UP = range(4)
# A way to the goal that crosses the blue cell.
ACTIONS = [DOWN] * 5 + [RIGHT] * 4 + [DOWN] * 3 + [RIGHT] * 4
# Hold the last frame, and give the GIF one palette of its own.
GIF_FILTER = (
    "tpad=stop_mode=clone:stop_duration=2,split[a][b];"
    "[a]palettegen=max_colors=64[palette];[b][palette]paletteuse=dither=none"
)


def main() -> None:
    video, animation = ROOT / "videos" / "demo.mp4", ROOT / "docs" / "images" / "demo.gif"
    with tempfile.TemporaryDirectory() as folder:
        env = make_env(
            "colour_grid_world",
            env_kwargs={"slip_prob": 0.0, "render_window_size": 384},
            record_video=True,
            video_folder=folder,
            video_kwargs={"overlay": True, "fps": 2.5},
        )
        env.reset(seed=0)
        for action in ACTIONS:
            env.step(action)
        env.close()
        shutil.copyfile(env.get_wrapper_attr("video_paths")[0], video)
    arguments = ["-y", "-loglevel", "error", "-i", video, "-filter_complex", GIF_FILTER, animation]
    subprocess.run([FFMPEG_BINARY, *arguments], check=True)


if __name__ == "__main__":
    main()
