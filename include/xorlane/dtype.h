#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace xorlane {

/// Element types. `boolean` is one byte, and serves for masks. The floats of 8 bits are for operations in the
/// row language, and for the output of `rmsNormFp8`.
enum class DType : std::uint8_t {
  f32,
  f16,
  bf16,
  f64,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  boolean,
  f8e4m3fn,
  f8e5m2,
  f8e4m3fnuz,
  f8e8m0fnu  ///< A power of two, which is the scale of the MX formats.
};
inline constexpr int kDTypeCount = static_cast<int>(DType::f8e8m0fnu) + 1;

constexpr std::string_view nameOf(DType type) {
  constexpr std::array<std::string_view, kDTypeCount> kNames{
      "f32", "f16", "bf16", "f64",     "i8",       "i16",    "i32",        "i64",      "u8",
      "u16", "u32", "u64",  "boolean", "f8e4m3fn", "f8e5m2", "f8e4m3fnuz", "f8e8m0fnu"};
  return kNames.at(static_cast<std::size_t>(type));
}

/// The size of one element, in bytes.
constexpr int sizeOf(DType type) {
  switch (type) {
    case DType::f64:
    case DType::i64:
    case DType::u64: return 8;
    case DType::f32:
    case DType::i32:
    case DType::u32: return 4;
    case DType::f16:
    case DType::bf16:
    case DType::i16:
    case DType::u16: return 2;
    default: return 1;
  }
}

constexpr bool isFloat8(DType type) { return type >= DType::f8e4m3fn; }
constexpr bool isFloat(DType type) { return type <= DType::f64 || isFloat8(type); }
constexpr bool isUnsigned(DType type) { return type >= DType::u8 && !isFloat8(type); }

/// The DType of a C++ type. Specialise it for your own 16-bit float types.
template <class T>
inline constexpr DType kDTypeOf = [] {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "give the DType with the pointer");
  if (std::is_same_v<T, bool>) return DType::boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::f32 : DType::f64;
  const DType narrowest = std::is_signed_v<T> ? DType::i8 : DType::u8;
  return static_cast<DType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
}();

}  // namespace xorlane
