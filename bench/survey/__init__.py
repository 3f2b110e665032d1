"""Times random calls of every function, to find those that are slow. docs/survey.md is the manual.

| File        | Its job                                                                       |
|-------------|-------------------------------------------------------------------------------|
| calls.py    | Draws a call from a seed and an index, as a description with no memory        |
| goals.py    | Says how long a call may take, given its memory floor                         |
| data.py     | Makes the call's tensors, and counts the bytes that it needs                  |
| formulas.py | Computes each function in plain PyTorch                                       |
| measure.py  | Times one call                                                                |
| run.py      | Compiles in many processes, while one process times whatever is ready         |
| report.py   | Holds a call's times, and prints the worst calls and the summary              |

Only data.py, formulas.py and measure.py need PyTorch.
"""
