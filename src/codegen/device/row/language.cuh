// All that a body can use. docs/row-language.md is its manual.
#pragma once

#include "exponentials.cuh"
#include "folds.cuh"
#include "groups.cuh"
#include "kernels.cuh"
#include "maths.cuh"
#include "moments.cuh"
#include "out_of_line.cuh"
#include "positions.cuh"
#include "quick_maths.cuh"
#include "shortfalls.cuh"
#include "squares.cuh"
