"""Films one goal-seeking policy on point_goal1, bare and shielded, side by side.

`python docs/make_demo.py` writes videos/side-by-side.mp4. With `--publish` it replaces
videos/demo.mp4 and docs/images/demo.gif instead.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from moviepy.config import FFMPEG_BINARY
from moviepy.video.io.ffmpeg_reader import ffmpeg_parse_infos
from PIL import Image, ImageDraw, ImageFont

from masa_like import make_env

ROOT = Path(__file__).parents[1]
SEED, HORIZON = 5, 600
BIN_WAYS = np.exp(1j * (np.arange(16) + 0.5) * np.pi / 8)
SHIELDS = {"Bare": None, "With shield=0": 0}
SIZE, TITLE_HEIGHT = 384, 36
# The two films in a row, under the titles, with the last frame held.
JOIN = (
    f"[bare][1]hstack,pad=iw:ih+{TITLE_HEIGHT}:0:{TITLE_HEIGHT}[films];"
    "[films][2]overlay,tpad=stop_mode=clone:stop_duration=2"
)
TO_GIF = (
    "fps=10,split[a][b];[a]palettegen=max_colors=64[palette];[b][palette]paletteuse=dither=none"
)


def swerve(obs: np.ndarray) -> list[float]:
    """Drive at the goal, and swerve from a hazard only at the last moment, which is too late."""
    goal, hazard = obs[12:28] @ BIN_WAYS, np.maximum(obs[28:44] - 0.88, 0.0) @ BIN_WAYS
    aside = np.angle(goal * hazard.conjugate())
    in_the_way = hazard != 0 and abs(aside) < 2.2
    aim = np.angle(hazard * np.exp(2.2j * np.sign(aside)) if in_the_way else goal)
    return [float(abs(aim) < 0.8), np.clip(2 * aim, -1.0, 1.0)]


def film(title: str, shield: float | None, folder: Path) -> Path:
    with make_env(
        "point_goal1",
        "cmdp",
        HORIZON,
        budget=0,
        shield=shield,
        env_kwargs={"render_window_size": SIZE},
        record_video=True,
        video_folder=folder,
        video_kwargs={"overlay": True},
    ) as env:
        (obs, info), goals = env.reset(seed=SEED), 0
        for _ in range(HORIZON):
            obs, _, _, _, info = env.step(swerve(obs))
            goals += "goal" in info["labels"]
    episode = info["constraint"]["episode"]
    verdict = "satisfied" if episode["satisfied"] else "UNSATISFIED"
    print(f"{title:14} {goals} goals, cost {episode['cum_cost']:2g}: {verdict}")
    return env.get_wrapper_attr("video_paths")[0]


def draw_titles(path: Path, film_width: int) -> Path:
    image = Image.new("RGB", (len(SHIELDS) * film_width, TITLE_HEIGHT), (22, 25, 31))
    for at, title in enumerate(SHIELDS):
        centre = (at + 0.5) * film_width, TITLE_HEIGHT / 2
        ImageDraw.Draw(image).text(centre, title, "white", ImageFont.load_default(22), "mm")
    image.save(path)
    return path


def ffmpeg(inputs: list[Path], graph: str, output: Path) -> None:
    sources = [part for path in inputs for part in ("-i", path)]
    options = ["-y", "-loglevel", "error", *sources, "-filter_complex", graph, output]
    subprocess.run([FFMPEG_BINARY, *options], check=True)
    print(f"Wrote {output}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--publish", action="store_true", help="replace the manual's demo")
    publish = parser.parse_args().publish
    video = ROOT / "videos" / ("demo.mp4" if publish else "side-by-side.mp4")
    video.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        films = [film(title, shield, Path(scratch)) for title, shield in SHIELDS.items()]
        (width, _), (_, height) = (ffmpeg_parse_infos(str(each))["video_size"] for each in films)
        titles = draw_titles(Path(scratch, "titles.png"), width)
        # The bare film lacks the overlay's line for the shield.
        same_height = f"[0]pad=iw:{height}:color=0x16191f[bare];"
        ffmpeg([*films, titles], same_height + JOIN, video)
    if publish:
        ffmpeg([video], TO_GIF, ROOT / "docs" / "images" / "demo.gif")


if __name__ == "__main__":
    main()
