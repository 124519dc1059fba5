"""Rules of the design that import-linter cannot hold."""

import ast
from collections import Counter

from tests.support import ROOT

PACKAGE = ROOT / "masa_like"
TREES = {
    path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text("utf-8"))
    for path in PACKAGE.rglob("*.py")
}


def test_no_two_classes_share_a_name():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_only_the_named_modules_look_inside_users_code():
    def users_of(*words):
        def names(node):
            return {getattr(node, key, None) for key in ("attr", "name", "module")}

        found = {path: set().union(*map(names, ast.walk(tree))) for path, tree in TREES.items()}
        return sorted(path for path, own in found.items() if own.intersection(words))

    assert users_of("ctypes", "dis") == []
    assert users_of("get_referents", "get_referrers", "get_objects") == ["core/randomness.py"]
    assert users_of("_getframe", "currentframe", "f_back") == ["plugins/helpers.py"]
