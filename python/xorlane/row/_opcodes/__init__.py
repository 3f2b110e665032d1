"""The table of opcodes. Each row is an `Op` (_graph.py), with the opcode's printing, type rule, cost and
derivative. steps.py has those that work on single numbers, and verbs.py those that combine a row's elements.
"""
