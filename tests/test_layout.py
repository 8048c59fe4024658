import ast
from collections import defaultdict
from graphlib import TopologicalSorter

from tests.services.processes import ROOT


def test_no_folders_import_each_other_in_a_circle():
    imports = defaultdict(set)
    for path in ROOT.glob("[!.]*/edgeids_*/**/*.py"):
        folder = path.relative_to(ROOT).with_suffix("").parts[1:3]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("edgeids_"):
                imports[folder] |= {(*node.module.split("."), alias.name)[:2] for alias in node.names} - {folder}
    assert ("edgeids_streams", "records") in imports["edgeids_agent", "detectors"]
    TopologicalSorter(imports).prepare()  # Raises CycleError, which lists the circle.
