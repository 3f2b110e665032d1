#include "jit/tuning/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "layout/bits.h"

namespace xorlane {
namespace {

/// Encodes and decodes the bits of any float type. `fraction` is the number of mantissa bits, and magnitudes
/// from `firstSpecial` up are infinity or NaN.
struct FloatFormat {
  explicit FloatFormat(DType type) : sign(bit(8 * sizeOf(type) - 1)) {
    switch (type) {
      case DType::f64: fraction = 52; break;
      case DType::f32: fraction = 23; break;
      case DType::f16: fraction = 10; break;
      case DType::bf16: fraction = 7; break;
      case DType::f8e5m2: fraction = 2; break;
      default: fraction = 3; break;
    }
    bias = static_cast<int>(sign >> fraction) / 2 - 1;
    firstSpecial = fraction == 3 ? sign - 1 : sign - bit(fraction);
  }

  /// Rounds towards zero. A value below the normal range gives 0.
  Word encode(double value) const {
    int exponent = 0;
    const double mantissa = std::frexp(std::abs(value), &exponent);
    if (value == 0 || exponent + bias < 2) return 0;
    return (value < 0 ? sign : 0) + (static_cast<Word>(exponent + bias - 2) << fraction) +
           static_cast<Word>(std::ldexp(mantissa, fraction + 1));
  }
  bool isFinite(Word bits) const { return (bits & ~sign) < firstSpecial; }
  double ulpAt(Word bits) const {
    return std::ldexp(1, std::max(static_cast<int>((bits & ~sign) >> fraction), 1) - bias - fraction);
  }
  double decode(Word bits) const {
    const Word mantissa = (bits & lowMask(fraction)) | ((bits & ~sign) >> fraction != 0 ? bit(fraction) : 0);
    return static_cast<double>(mantissa) * ((bits & sign) != 0 ? -ulpAt(bits) : ulpAt(bits));
  }

  Word sign;
  int fraction = 0;
  int bias = 0;
  Word firstSpecial = 0;
};

std::string drawElements(DType type, std::int64_t count, int seed, auto distribution) {
  std::mt19937 random(seed);
  const FloatFormat format(isFloat(type) ? type : DType::f32);
  std::string bytes(count * sizeOf(type), '\0');
  for (std::size_t at = 0; at < bytes.size(); at += sizeOf(type)) {
    const double value = distribution(random);
    const Word bits = isFloat(type) ? format.encode(value) : static_cast<std::int64_t>(value);
    std::memcpy(&bytes[at], &bits, sizeOf(type));
  }
  return bytes;
}

}  // namespace

std::string normalElements(DType type, std::int64_t count, int seed) {
  if (type == DType::f8e8m0fnu) return randomElements(DType::u8, count, seed, 124, 130);  // Scales near 1.
  return drawElements(type, count, seed, std::normal_distribution<double>());
}

std::string randomElements(DType type, std::int64_t count, int seed, double least, double end) {
  return drawElements(type, count, seed, std::uniform_real_distribution<double>(least, end));
}

std::string spacedElements(DType type, std::int64_t count, double step) {
  double index = 0;
  return drawElements(type, count, 0, [&](std::mt19937& /*random*/) { return step * index++; });
}

void sortElements(DType type, std::string& bytes) {
  const std::size_t size = sizeOf(type);
  std::vector<Word> elements(bytes.size() / size);
  for (std::size_t i = 0; i < elements.size(); ++i) std::memcpy(&elements[i], &bytes[i * size], size);
  std::ranges::sort(elements);
  for (std::size_t i = 0; i < elements.size(); ++i) std::memcpy(&bytes[i * size], &elements[i], size);
}

bool areClose(DType type, std::string_view some, std::string_view expected) {
  if (!isFloat(type) || type == DType::f8e8m0fnu) return some == expected;
  const FloatFormat format(type);
  const std::size_t size = sizeOf(type);
  const auto bitsAt = [&](std::string_view bytes, std::size_t at) {
    Word bits = 0;
    std::memcpy(&bits, &bytes[at], size);
    return bits;
  };
  // A sum that cancels has an error that is relative to its terms, not to its value. The mean magnitude of
  // all results estimates the size of those terms.
  double magnitudes = 0;
  double finite = 0;
  for (std::size_t at = 0; at < expected.size(); at += size) {
    if (const Word bits = bitsAt(expected, at); format.isFinite(bits)) {
      magnitudes += std::abs(format.decode(bits));
      ++finite;
    }
  }
  const double tolerance = type == DType::f64 ? 1e-12 : 2e-5;
  const double typical = magnitudes / std::max(finite, 1.0);
  for (std::size_t at = 0; at < expected.size(); at += size) {
    const Word got = bitsAt(some, at);
    const Word wanted = bitsAt(expected, at);
    if (got == wanted) continue;
    const double value = format.decode(wanted);
    if (!format.isFinite(got) || !format.isFinite(wanted) ||
        std::abs(format.decode(got) - value) >
            2 * format.ulpAt(wanted) + tolerance * (std::abs(value) + typical))
      return false;
  }
  return true;
}

}  // namespace xorlane
