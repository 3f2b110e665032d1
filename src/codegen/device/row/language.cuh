// Everything that a body can use. docs/row-language.md is the manual. To read the implementation, start with
// values.cuh, then reducers.cuh, and then engine.cuh.
//
// These templates take about a fifth of a small kernel's compile time, half of that in the front end and half
// in inlining. Neither NVRTC's -Ofc levels nor lower levels of ptxas save that time.
#pragma once

#include "exponentials.cuh"
#include "folds.cuh"
#include "gathers.cuh"
#include "groups.cuh"
#include "kernels.cuh"
#include "maths.cuh"
#include "moments.cuh"
#include "out_of_line.cuh"
#include "partners.cuh"
#include "positions.cuh"
#include "quick_maths.cuh"
#include "scans.cuh"
#include "shortfalls.cuh"
#include "squares.cuh"
