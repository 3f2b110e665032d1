// What tells the tensor memory accelerator (TMA) where a tensor lies. The launcher includes this file too.
#pragma once

namespace xl {

/// The driver's encoding of a TensorGeometry, which only the hardware reads.
struct alignas(64) TensorMap {
  unsigned char bytes[128];
};

/// A batch of matrices whose rows are contiguous. One copy moves a box of `boxRows` rows of kBoxBytes each to
/// shared memory, with the 128-byte swizzle. It writes zeros for the part of the box outside the matrix.
struct TensorGeometry {
  static constexpr int kBoxBytes = 128;
  const void* data;
  long long elementBytes;
  long long depth, rows, batches;
  long long rowBytes, batchBytes;  ///< The strides, which are positive multiples of 16.
  long long boxRows;
};

/// The parameter of a kernel that copies by TMA. `Words` is a `Launch` (arguments.cuh).
template <class Words>
struct WithTensorMaps : Words {
  TensorMap queries, keys;
};

}  // namespace xl
