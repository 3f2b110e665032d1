"""The table of opcodes. Each row is an `Op` (_graph.py), with the opcode's printing, type rule, cost and
derivative. steps.py has those that work on single numbers, verbs.py those that combine a row's elements,
and words.py gathers, partners, random numbers and bit casts.
"""
