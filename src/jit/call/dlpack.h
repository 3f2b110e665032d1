// DLPack's codes and conventions, which the C interface and the Python bindings share.
#pragma once

#include <optional>

#include "xorlane/tensor.h"

namespace xorlane::dlpack {

enum DeviceType : std::uint8_t { kCpu = 1, kCuda = 2, kRocm = 10 };

constexpr std::uint8_t codeOf(DType type) {
  switch (type) {
    case DType::f8e4m3fn: return 10;
    case DType::f8e4m3fnuz: return 11;
    case DType::f8e5m2: return 12;
    case DType::f8e8m0fnu: return 14;
    case DType::boolean: return 6;
    case DType::bf16: return 4;
    default: return isFloat(type) ? 2 : isUnsigned(type) ? 1 : 0;
  }
}

/// Returns nothing for a type that the library lacks.
constexpr std::optional<DType> typeOf(std::uint8_t code, int bits, int lanes) {
  for (int i = 0; i < kDTypeCount && lanes == 1; ++i) {
    if (const auto type = static_cast<DType>(i); codeOf(type) == code && 8 * sizeOf(type) == bits)
      return type;
  }
  return std::nullopt;
}

inline TensorView viewOf(void* data, DType dtype, const Dims& shape, Dims strides) {
  // Frameworks give a dim of extent 1 an arbitrary stride. Replacing it with the packed stride lets the dim
  // merge, so that equal tensors get the same kernel.
  for (auto dim = std::ssize(strides) - 2; dim >= 0; --dim) {
    if (shape[dim] == 1 && __builtin_mul_overflow(strides[dim + 1], shape[dim + 1], &strides[dim])) break;
  }
  return {data, dtype, shape, strides};
}

}  // namespace xorlane::dlpack
