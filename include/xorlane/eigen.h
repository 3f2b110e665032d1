// Copies Eigen matrices to and from a device, and converts layouts to and from matrices. Only this header
// needs Eigen.
#pragma once

#include <Eigen/Core>
#include <string>

#include "xorlane/device_buffer.h"
#include "xorlane/layout.h"

namespace xorlane {

template <>
inline constexpr DType kDTypeOf<Eigen::half> = DType::f16;
template <>
inline constexpr DType kDTypeOf<Eigen::bfloat16> = DType::bf16;

template <class T>
using RowMajorMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Copies any matrix, array or expression, in either storage order, into a new row-major buffer.
template <class Derived>
DeviceBuffer upload(const Context& context, const Eigen::DenseBase<Derived>& matrix) {
  using Scalar = Derived::Scalar;
  const RowMajorMatrix<Scalar> packed = matrix;
  DeviceBuffer buffer(context, kDTypeOf<Scalar>, {packed.rows(), packed.cols()});
  buffer.upload(packed.data());
  return buffer;
}

/// Copies a buffer into a matrix. The buffer's first dim gives the rows, and its other dims together give the
/// columns.
template <class T>
RowMajorMatrix<T> download(const DeviceBuffer& buffer) {
  if (buffer.dtype() != kDTypeOf<T>) {
    throw ArgumentError("download: the buffer holds " + std::string(nameOf(buffer.dtype())) + ", not " +
                        std::string(nameOf(kDTypeOf<T>)));
  }
  Eigen::Index cols = 1;
  for (int dim = 1; dim < buffer.rank(); ++dim) cols *= buffer.shape()[dim];
  RowMajorMatrix<T> matrix(buffer.rank() == 0 ? 1 : buffer.shape()[0], cols);
  buffer.download(matrix.data());
  return matrix;
}

/// The layout as a matrix of bits, with a column for each in bit and a row for each out bit. The lowest bit
/// of the first dim comes first. Composing layouts is then the matrix product modulo 2. Eigen's own rank and
/// inverse work over the reals, and so do not apply.
inline Eigen::MatrixXi toMatrix(const LinearLayout& layout) {
  return Eigen::MatrixXi::NullaryExpr(
      layout.getTotalOutDimSizeLog2(), layout.getTotalInDimSizeLog2(),
      [&](Eigen::Index out, Eigen::Index in) { return static_cast<int>(layout.flatBases()[in] >> out & 1); });
}

/// The inverse of `toMatrix`. The entries must be 0 or 1. `ins` and `outs` list the dims with their numbers
/// of bits, as a layout's `ins()` and `outs()` do.
template <class Derived>
LinearLayout fromMatrix(const Eigen::DenseBase<Derived>& matrix, const LinearLayout::DimList& ins,
                        const LinearLayout::DimList& outs) {
  Eigen::Index outBits = 0;
  for (const LinearLayout::Dim& dim : outs) outBits += dim.bits;
  if (matrix.rows() != outBits || outBits > LinearLayout::kMaxBits) {
    throw ArgumentError("fromMatrix: the matrix has " + std::to_string(matrix.rows()) +
                        " rows, and the out dims " + std::to_string(outBits) +
                        " bits; they must agree, and be at most 64");
  }
  const Eigen::MatrixXd entries = matrix.derived().template cast<double>();
  if (!(entries.array() == 0 || entries.array() == 1).all())
    throw ArgumentError("fromMatrix: an entry is neither 0 nor 1; take them modulo 2");
  std::vector<std::uint64_t> bases(entries.cols());
  for (Eigen::Index in = 0; in < entries.cols(); ++in) {
    for (Eigen::Index out = 0; out < outBits; ++out)
      bases[in] |= static_cast<std::uint64_t>(entries(out, in)) << out;
  }
  return LinearLayout::fromFlatBases(ins, outs, bases);
}

}  // namespace xorlane
