"""Plugins as installed packages, each case in a fresh interpreter."""

import json

from tests.support import ROOT, pip, python

HOOK = """
import masa_like
{mark}
def {hook}(register):
    register({name!r}, "gymnasium.envs.toy_text:FrozenLakeEnv"{more})
"""
SURVEY = """
import json, warnings
{first}
import masa_like
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always", masa_like.MasaLikeWarning)
    masa_like.load_plugins()
    masa_like.load_plugins()
made = {{}}
for name in {names!r}:
    try:
        env = masa_like.make_env(name, "cmdp", 5, cost_key="prob", budget=1)
        made[name] = type(env.unwrapped).__name__
    except masa_like.MasaLikeError as error:
        made[name] = str(error)
print(json.dumps([[str(w.message) for w in caught], made]))
"""


def hook(name, hook="masa_like_register_envs", mark="@masa_like.hookimpl", more=""):
    return HOOK.format(name=name, hook=hook, mark=mark, more=more)


def survey(folder, plugins, names, first=""):
    """Lay out installed plugins, and return the warnings and what each name makes."""
    for module, source in plugins.items():
        (folder / f"{module}.py").write_text(source)
        record = folder / f"{module}-1.0.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
        (record / "entry_points.txt").write_text(f"[masa_like]\nplugin = {module}\n")
    done = python("-c", SURVEY.format(names=names, first=first), path=[folder])
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_each_faulty_plugin_is_named_once_and_the_others_load(tmp_path):
    plugins = {
        "a_broken": "import a_module_that_nobody_has",
        "b_misspelt": hook("b", hook="masa_like_register_env"),
        "c_unmarked": hook("c", mark=""),
        "d_raises": hook("d") + "    raise RuntimeError('halfway')",
        "e_keyword": hook("e", more=", horzon=3"),
        "f_empty": "",
        "g_argument": hook("g").replace("(register)", "(registry)"),
        "z_sound": hook("z"),
    }
    warnings, made = survey(tmp_path, plugins, ["d", "z"])
    expected = {
        "a_broken": "a_module_that_nobody_has",
        "b_misspelt": "Did you mean 'masa_like_register_envs'",
        "c_unmarked": "without the mark",
        "d_raises": "halfway",
        "e_keyword": "Did you mean 'horizon'",
        "f_empty": "has no hook",
        "g_argument": "registry",
    }
    assert len(warnings) == len(expected)
    for plugin, cause in expected.items():
        assert any(plugin in warning and cause in warning for warning in warnings), plugin
    assert made["z"] == "FrozenLakeEnv"
    assert made["d"].startswith("Unknown environment")


def test_a_clash_names_both_and_neither_plugin_is_picked(tmp_path):
    plugins = {"one": hook("lake"), "two": hook("La_ke"), "usurper": hook("bridge_crossing")}
    warnings, made = survey(tmp_path, plugins, ["lake", "bridge_crossing"])
    assert "'La_ke' of 'two' clashes with 'lake' of 'one'" in warnings[0]
    assert "'usurper' clashes with 'bridge_crossing' of 'masa_like'" in warnings[1]
    assert made == {"lake": warnings[0], "bridge_crossing": "BridgeCrossing"}


def test_a_plugin_that_uses_the_registry_may_be_imported_first(tmp_path):
    source = "import masa_like\nUSUAL = masa_like.make_constraint('cmdp', budget=1)" + hook("lake")
    result = survey(tmp_path, {"eager": source}, ["lake"], first="import eager")
    assert result == [[], {"lake": "FrozenLakeEnv"}]


def test_the_example_plugin_installs_and_works(tmp_path):
    pip("install", "--target", tmp_path, ROOT / "plugins")

    def command(*arguments):
        done = python("-m", "masa_like.cli", *arguments, "--json", path=[tmp_path])
        assert done.stderr == ""
        return done.returncode, json.loads(done.stdout)

    listed = command("list")[1]
    providers = {row["name"]: row["provider"] for rows in listed.values() for row in rows}
    assert providers["boiler"] == providers["max_streak"] == "masa-like-example"
    assert command("check", "boiler")[0] == 0
    (tmp_path / "stoker.py").write_text("def always(obs): return 1")
    code, report = command("evaluate", "boiler", "--policy", "stoker:always", "--episodes", "20")
    assert (code, report["type"], report["violations"]) == (1, "max_streak", 20)
