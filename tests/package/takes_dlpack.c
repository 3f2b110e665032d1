/* After dlpack.h, the interface takes its tensors as they are, and names its constants alike. */
#include <xorlane.h>

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
SAME(XORLANE_CPU, kDLCPU);
SAME(XORLANE_CUDA, kDLCUDA);
SAME(XORLANE_ROCM, kDLROCM);
SAME(XORLANE_UINT, kDLUInt);
SAME(XORLANE_FLOAT, kDLFloat);
SAME(XORLANE_BFLOAT, kDLBfloat);
SAME(sizeof(DLTensor), 48);

xorlane_argument input(const DLTensor* tensor) { return (xorlane_argument)XORLANE_TENSOR("input", tensor); }
