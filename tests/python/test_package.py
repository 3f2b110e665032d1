"""The module as a Python object: names, help, flags and what watches its calls."""

import ast
import doctest
import graphlib
import importlib.util
import inspect
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import xorlane


def test_each_function_has_its_own_name_and_help():
    names = [name for name in xorlane.__all__ if type(getattr(xorlane, name)) is type(lambda: 0)]
    functions = [getattr(xorlane, name) for name in names]
    assert [function.__name__ for function in functions] == names
    assert len({function.__doc__.splitlines()[0] for function in functions}) == len(names) > 20
    assert pickle.loads(pickle.dumps(functions)) == functions


FUNCTIONS = [each for name in xorlane.__all__ if hasattr(each := getattr(xorlane, name), "_function")]


@pytest.mark.parametrize(
    "function",
    [*FUNCTIONS, xorlane.row_operation, xorlane.record_plans, xorlane.freeze, xorlane.cache_stats],
    ids=lambda function: function.__name__,
)
def test_each_docstring_has_the_options_and_an_example_that_runs(function):
    for name in list(inspect.signature(function).parameters)[1:]:
        assert f"`{name}`" in function.__doc__ or f"    {name}: " in function.__doc__
    example = doctest.DocTestParser().get_doctest(
        function.__doc__, {"np": np, "xorlane": xorlane}, "", None, 0
    )
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed


def test_flags_may_be_numpys_booleans_or_numbers():
    x = np.float32([[1, 3], [2, 0]])
    assert xorlane.topk_indices(x, 1, largest=np.False_).tolist() == [[0], [1]]
    assert xorlane.softmax(x, causal=1, batch_invariant=np.True_)[0].tolist() == [1, 0]


@pytest.mark.parametrize("dtype", ["f16", "float16", np.float16, np.dtype("float16")])
def test_a_warm_up_with_a_temperature_for_each_row(dtype):
    logits, temperature = xorlane.Placeholder((3, 41), dtype), xorlane.Placeholder((3,), dtype)
    xorlane.warm_up([partial(xorlane.softmax, logits, temperature=temperature)])
    before = xorlane.cache_stats()
    got = xorlane.softmax(np.zeros((3, 41), np.float16), temperature=np.ones(3, np.float16))
    assert (got == np.float16(1 / 41)).all()
    assert xorlane.cache_stats() == before | {"memory_hits": before["memory_hits"] + 1}


def test_record_plans_nests():
    x = np.float32([1, 2])

    with xorlane.record_plans() as plans, xorlane.record_plans() as inner:
        xorlane.softmax(x)
    assert plans == inner
    assert len(plans) == 1


def test_no_module_imports_itself_by_any_path():
    """The import graph has no cycle, and the core imports no framework's package, even inside a function."""
    root = Path(xorlane.__file__).parent
    files = {
        ".".join(file.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__"): file
        for file in root.rglob("*.py")
    }

    def imports(file):
        package = ".".join(file.parent.relative_to(root.parent).parts)
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                for name in (f"{base}.{each.name}" for each in node.names):
                    yield name if name in files or name == "xorlane._core" else base

    graph = {name: set(imports(file)) & set(files) for name, file in files.items()}
    assert {"xorlane", "xorlane._function"} <= graph["xorlane.jax"]
    graphlib.TopologicalSorter(graph).prepare()  # This raises a CycleError that lists the modules.
    outer = ("xorlane.torch", "xorlane.jax", "xorlane.distributed")
    core = [name for name in graph if not name.startswith(outer)]
    assert not [(name, each) for name in core for each in graph[name] if each.startswith(outer)]
