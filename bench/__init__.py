"""xorlane's benchmark. Run `python -m bench --help` in the repository's root.

| To add      | Edit                                                                                  |
|-------------|---------------------------------------------------------------------------------------|
| a case      | a file in cases/                                                                      |
| a function  | a module in jobs/: its inputs, xorlane's call, the PyTorch formula and the check      |
| a peer      | a module in contenders/                                                               |
| a suite     | suites/__init__.py; for a new family of kernels, a file in cases/ and case.FAMILIES   |
| a table     | report/tables.py                                                                      |

survey/ times random calls of every function, which draws.py draws for it and for the differential test.
models.py times training steps under the back end for torch.compile.
case_draws.py draws the calls whose rows are products or segments.
case.py, results.py and report/ need only the standard library.
"""
